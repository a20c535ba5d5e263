"""The reading halves of xml_to_csv.py and generate_tfrecord.py."""

from dataclasses import dataclass

from shardline.core.data.dataset import Example, Finding
from shardline.core.data.label_map import LabelMap
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.checking import check_files, refuse_if_many_skipped
from shardline.dataset.checks.classes import assign_ids
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats import voc
from shardline.dataset.formats.common.prelabel_marks import marks_of
from shardline.dataset.formats.tables.writing import table_with_columns


@dataclass(frozen=True)
class Table:
    content: bytes
    marks: bytes  # of its unchecked pre-labels
    labels: LabelMap
    images: int
    boxes: int
    findings: list[Finding]


def table_from_xml(folder: str) -> Table:
    """Sizes and corners stay as annotated, since no image is opened; reading the table repairs them."""
    files = DataFiles(folder, DataSettings())
    findings = Findings()
    names = voc.find(files)
    names = [name for name in names if "/" not in name] or names  # the classic script takes one folder
    if not names:
        raise bad_input(folder, "there is no Pascal VOC XML here", "Give the folder that LabelImg saved to.")
    reading = voc.read(files, names, findings, need_images=bool(files.images))
    refuse_if_many_skipped(files, findings, len(names))
    labels, ids = assign_ids(reading, None, None, findings)
    spellings = {label: labels[class_id] for label, class_id in ids.items()}  # one for each class
    images = sorted(reading.images, key=lambda image: image.name)
    for image in images:
        image.instances = image.instances.relabelled(spellings)
        if image.unchecked:
            findings.warn("unchecked_prelabels", image.origin, "nobody has checked these; marked beside the CSV")
    content = table_with_columns(images)
    boxes = sum(len(image.instances) for image in images)
    return Table(content, marks_of(images), labels, len(images), boxes, findings.all)


def examples_from_table(
    table: str, images: str, label_map: str, progress: Progress
) -> tuple[list[Example], LabelMap, list[Finding]]:
    """All that one table names, checked but not split."""
    settings = DataSettings(format="csv", annotations=table, label_map=label_map)
    findings = Findings()
    checked = check_files(DataFiles(images, settings), findings, progress, find_splits=False)
    # The other images in the folder belong to another table.
    worth_telling = [finding for finding in findings.all if finding.kind != "unlabelled"]
    return list(checked.examples), checked.labels, worth_telling
