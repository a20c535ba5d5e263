"""xml_to_csv.py and generate_tfrecord.py, with the arguments that people already know."""

import os

from rich.console import Console

from shardline import arguments
from shardline.arguments import MAX_SHARDS, Location, require_between
from shardline.checking import print_findings
from shardline.core import storage
from shardline.core.console import Shown, progress_bar
from shardline.core.data.dataset import Finding
from shardline.core.data.label_map import LabelMap, format_label_map
from shardline.core.errors import bad_input
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import counted, printable
from shardline.dataset.annotations import Annotated, Findings
from shardline.dataset.checks.checking import check_files, refuse_if_many_skipped
from shardline.dataset.checks.classes import assign_ids
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats import voc
from shardline.dataset.formats.common.prelabel_marks import SUFFIX, marks_of
from shardline.dataset.formats.tables.writing import table_with_columns


def _input(path: Location, flag: str, kind: str = "file") -> str:
    location = storage.absolute(path)
    if not (storage.is_file(location) if kind == "file" else storage.is_folder(location)):
        raise bad_input(location, f"there is no such {kind}", f"Correct {flag}.")
    return location


class CsvResult(Shown):
    """What `xml_to_csv` wrote."""

    file: str
    label_map: str | None
    classes: list[str]
    images: int
    boxes: int
    findings: list[Finding]

    def show(self, out: Console) -> None:
        print_findings(out, self.findings)
        out.print(f"Wrote {counted(self.boxes, 'box')} in {counted(self.images, 'image')} to {printable(self.file)}")
        if self.label_map:
            out.print(f"Wrote {counted(len(self.classes), 'class')} to {printable(self.label_map)}")


def xml_to_csv(input_dir: Location, output_file: Location, *, label_map_dir: Location | None = None) -> CsvResult:
    """Write LabelImg XML as the classic CSV.

    >>> shardline.xml_to_csv("images/train", "train.csv", label_map_dir=".")
    """
    folder = _input(input_dir, "-i", "folder")
    file = arguments.output_file(output_file, "-o")
    if file.lower().endswith(".xml"):
        raise bad_input(file, "the output is a CSV, and would replace an annotation", "Give -o a .csv name.")
    label_map = None
    if label_map_dir:
        label_map = arguments.output_file(storage.join(os.fspath(label_map_dir), "label_map.pbtxt"), "-l")
    findings = Findings()
    images, labels = _read_xml(folder, findings)
    table = table_with_columns(images)
    if marks := marks_of(images):
        storage.write_bytes(file + SUFFIX, marks)
    else:
        storage.remove(file + SUFFIX)
    storage.write_bytes(file, table)
    if label_map:
        storage.write_bytes(label_map, format_label_map(labels).encode())
    classes = list(labels.values())
    boxes = sum(len(image.instances) for image in images)
    return CsvResult(
        file=file, label_map=label_map, classes=classes, images=len(images), boxes=boxes, findings=findings.all
    )


def _read_xml(folder: str, findings: Findings) -> tuple[list[Annotated], LabelMap]:
    """Sizes and corners stay as annotated, since no image is opened; reading the table repairs them."""
    files = DataFiles(folder, DataSettings())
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
    return images, labels


class TfrecordResult(Shown):
    """What `generate_tfrecord` wrote."""

    files: list[str]
    images: int
    findings: list[Finding]

    def show(self, out: Console) -> None:
        print_findings(out, self.findings)
        count = len(self.files)
        files = self.files[0] + (f" … {os.path.basename(self.files[-1])}" if count > 1 else "")
        out.print(f"Wrote {counted(self.images, 'image')} to {counted(count, 'file')}: {printable(files)}")
        if count > self.images:
            out.print(f"There are fewer images than files, so {count - self.images:,} of them stay empty.")


def generate_tfrecord(
    *, csv_input: Location, output_path: Location, label_map: Location, img_path: Location, n_splits: int = 1
) -> TfrecordResult:
    """Write the classic CSV as shuffled, balanced TFRecords.

    >>> shardline.generate_tfrecord(csv_input="a.csv", output_path="a.record", label_map="a.pbtxt", img_path="images")
    """
    from shardline.dataset.records.encoding import Encoder
    from shardline.dataset.records.record_folders import write_numbered

    require_between("--n_splits", n_splits, 1, MAX_SHARDS)
    table = _input(csv_input, "--csv_input")
    images = _input(img_path, "--img_path", "folder")
    label_file = _input(label_map, "--label_map")
    output = arguments.output_file(output_path, "--output_path")
    data = DataFiles(images, DataSettings(format="csv", annotations=table, label_map=label_file))
    findings = Findings()
    with progress_bar("records") as progress:
        checked = check_files(data, findings, progress, find_splits=False)
        examples = list(checked.examples)
        written = write_numbered(examples, output, Encoder(checked.labels), n_splits, progress)
    # The other images in the folder belong to another table.
    worth_telling = [finding for finding in findings.all if finding.kind != "unlabelled"]
    return TfrecordResult(files=[shard.location for shard in written], images=len(examples), findings=worth_telling)
