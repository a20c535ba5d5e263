"""Read the labels and hold each against its picture: all that comes before the split."""

from collections import Counter
from dataclasses import dataclass

from shardline.core.data.dataset import SPLITS, Box, Example, TaskName
from shardline.core.data.label_map import LabelMap
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.text.strings import printable
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, Reading, Untrusted
from shardline.dataset.checks.classes import assign_ids, find_label_map
from shardline.dataset.checks.inspection import inspect_images
from shardline.dataset.checks.repairs import note_picture, upright_boxes
from shardline.dataset.files.data_files import UNSUPPORTED_IMAGES, DataFiles
from shardline.dataset.formats.choice import FORMATS, detect_format
from shardline.dataset.formats.own_splits import find_own_splits


@dataclass
class Checked:
    task: TaskName
    format: str
    labels: LabelMap
    examples: list[Example]  # in name order; `split` is the data's own, or empty
    split_origin: str
    thumbnails: list[bytes]  # one for each example
    unchecked: set[str]  # examples with pre-labels


def check_files(
    files: DataFiles,
    findings: Findings,
    progress: Progress,
    cache: str | None = None,
    known: LabelMap | None = None,
    find_splits: bool = True,
) -> Checked:
    user_map = find_label_map(files, findings)
    format_name, names = detect_format(files, findings)
    reading: Reading = FORMATS[format_name].read(files, names, findings)
    reading.images = _one_annotation_each(reading.images, files, findings)
    if format_name != "tfrecord":
        _note_images_left_out(files, reading, findings)
        if find_splits:
            find_own_splits(files, reading, findings)
    # Whatever can be refused without opening a picture is refused now.
    total = len(reading.images) + len(findings.untrusted)
    refuse_if_many_skipped(files, findings, total)
    if user_map:
        assign_ids(reading, user_map, known, Findings())
    own_splits = {image.split for image in reading.images}
    files.forget_listing()

    kept, pictures = [], []
    sources = [image.source for image in reading.images]
    for image, facts in zip(reading.images, inspect_images(sources, progress, cache, files.md5s), strict=True):
        try:
            if facts.fault:
                raise Untrusted("unreadable_image", facts.fault)
            image.boxes = upright_boxes(image, facts, findings)
        except Untrusted as fault:
            findings.distrust(image.name, fault)
            continue
        note_picture(image.name, facts, findings)
        kept.append(image)
        pictures.append(facts)
    reading.images = kept
    refuse_if_many_skipped(files, findings, total)
    if emptied := sorted(filter(None, own_splits - {image.split for image in kept})):
        raise bad_input(files.data, f"every image of the {emptied[0]} split was skipped", "Repair or replace them.")

    labels, ids = assign_ids(reading, user_map, known, findings)
    examples = []
    for image, facts in zip(kept, pictures, strict=True):
        boxes = tuple(Box(b.ymin, b.xmin, b.ymax, b.xmax, ids[b.label], b.difficult, b.crowd) for b in image.boxes)
        image.boxes.clear()  # so that the boxes are never in memory twice
        label = None if image.label is None else ids[image.label]
        size = facts.height, facts.width
        examples.append(Example(image.name, image.source, facts.md5, *size, image.split or "", boxes, label))
    thumbnails, unchecked = [facts.thumbnail for facts in pictures], {image.name for image in kept if image.unchecked}
    return Checked(reading.task, format_name, labels, examples, reading.split_origin, thumbnails, unchecked)


def _note_images_left_out(files: DataFiles, reading: Reading, findings: Findings) -> None:
    labelled = {image.name for image in reading.images} | findings.explained
    lack = "has no annotation" if reading.task == "detection" else "is in no class folder"
    for name in files.images:
        if name not in labelled:
            findings.leave_out("unlabelled", name, lack)
    for name in files.ending_in(*UNSUPPORTED_IMAGES):
        findings.leave_out("unsupported_image", name, "this kind of picture is not read; convert it to JPEG or PNG")


def _one_annotation_each(images: list[Annotated], files: DataFiles, findings: Findings) -> list[Annotated]:
    """A table of everything often lies beside the tables of the splits. They must agree."""
    chosen: dict[str, Annotated] = {}
    for image in images:
        if image.name in findings.explained:
            continue
        first = chosen.setdefault(image.name, image)
        if files.sizes.get(image.name, 0) > limits.MAX_IMAGE_BYTES:
            cause = f"the file is larger than the limit of {limits.MAX_IMAGE_BYTES // limits.MB:,} MB"
            findings.distrust(image.name, Untrusted("unreadable_image", cause))
        elif first is image:
            continue
        elif Counter(first.boxes) != Counter(image.boxes):
            cause = f"{first.origin} and {image.origin} give it different boxes; choose one with data.annotations"
            findings.distrust(image.name, Untrusted("conflicting_annotations", cause))
        elif first.split and image.split and first.split != image.split:
            first.split = max(first.split, image.split, key=SPLITS.index)
            findings.repaired(
                "in_two_splits", image.name, f"in {first.origin} and {image.origin}; kept in {first.split}"
            )
        else:
            first.split = first.split or image.split
    return [chosen[name] for name in sorted(chosen) if name not in findings.explained]


def refuse_if_many_skipped(files: DataFiles, findings: Findings, total: int) -> None:
    skipped, allowed = findings.untrusted, files.settings.max_skipped
    if not total:
        raise bad_input(files.data, "the annotation files describe no image", "Label some images first.")
    if len(skipped) / total <= allowed and len(skipped) < total:
        return
    kind = Counter(finding.kind for finding in skipped).most_common(1)[0][0]
    typical = next(finding for finding in skipped if finding.kind == kind)
    cause = f"{len(skipped):,} of {total:,} labelled images cannot be used, such as {typical.file}: {typical.message}"
    fix = "Point data.images at the images" if kind == "missing_image" else "Repair or remove them"
    if len(skipped) < total:
        fix += (
            f", or raise data.max_skipped (now {allowed:g}); `shardline check --set data.max_skipped=1` lists them all"
        )
    raise bad_input(printable(files.data), cause, fix + ".")
