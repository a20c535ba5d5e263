"""Read the labels and check each against its image: all that comes before the split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.spool import Spool, selected, spooled
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.text.display import counted, printable
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, Unusable, unreadable
from shardline.dataset.checks.class_changes import ClassChanges
from shardline.dataset.checks.classes import assign_ids, find_label_map, numbered, tidy_label
from shardline.dataset.checks.code_tables import name_coded_classes
from shardline.dataset.checks.conventions import fractional_images, refuse_misread_boxes
from shardline.dataset.checks.inspection import ImageFacts, inspect_images
from shardline.dataset.checks.mask_repairs import require_masks
from shardline.dataset.checks.repairs import note_conversions, upright_instances
from shardline.dataset.checks.thumbnails import look_of_thumbnail
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import last_split
from shardline.dataset.formats.common.ignored_regions import mark_ignored_regions
from shardline.dataset.formats.common.left_out import note_images_left_out, note_unread_files
from shardline.dataset.formats.common.mixing import read_labels
from shardline.dataset.formats.common.own_splits import find_own_splits


@dataclass
class Checked(Dataset):
    """Its examples have the data's own split, or none."""

    thumbnails: Spool[bytes] = field(default_factory=Spool)  # one for each example


def check_files(
    files: DataFiles,
    findings: Findings,
    progress: Progress,
    cache: str | None = None,
    known: LabelMap | None = None,
    find_splits: bool = True,
    changes: ClassChanges | None = None,
) -> Checked:
    """Read the labels, repair or skip faulty images, and number the classes. Those in `known` keep their ids.

    `changes` are by default those of `data.classes`.
    """
    changes = changes or ClassChanges(files.settings.classes)
    user_map = find_label_map(files, findings)
    files.note_guessed_names(findings)
    found = read_labels(files, findings)
    reading = found.reading
    reading.images = _one_annotation_each(reading.images, files, findings)
    if not found.format.embeds_images:
        note_images_left_out(files, found, findings)
        if find_splits:
            find_own_splits(files, found, findings)
    if not user_map:
        name_coded_classes(files, found, known, findings)
    note_unread_files(files, found, findings)

    # Whatever can be refused without opening an image is refused first.
    total = len(reading.images) + len(findings.unusable)
    refuse_if_many_skipped(files, findings, total)
    user_map = changes.apply(reading, user_map, findings)
    mark_ignored_regions(reading, findings)
    if user_map:
        assign_ids(reading, user_map, known, Findings())
    own_splits = {image.split for image in reading.images if image.split}
    files.forget_listing()

    inspected = inspect_images([image.source for image in reading.images], progress, cache, files.md5s)
    in_fractions = fractional_images(reading.images)
    refuse_misread_boxes(files, reading.images, inspected, in_fractions)
    reading.images, inspected = _usable_images(reading.images, inspected, in_fractions, findings)
    refuse_if_many_skipped(files, findings, total)
    if emptied := own_splits - {image.split for image in reading.images}:
        raise bad_input(files.data, f"every image of the {min(emptied)} split was skipped", "Repair or replace them.")

    if found.format.labels_are_folders and files.names_one_class is False:
        reading.images, inspected = _join_copies(reading.images, inspected, findings)

    labels, ids = assign_ids(reading, user_map, known, findings)
    examples = spooled(_example(image, facts, ids) for image, facts in zip(reading.images, inspected, strict=True))
    thumbnails = Spool(facts.thumbnail for facts in inspected)
    checked = Checked(reading.task, found.name, labels, examples, reading.split_origin, thumbnails=thumbnails)
    if files.keeps_masks and reading.task == "detection":
        _settle_masks(files, checked, findings)
    else:
        checked.masks = sum(image.masks for image in reading.images)
    return checked


def _settle_masks(files: DataFiles, checked: Checked, findings: Findings) -> None:
    """It is segmentation if that is asked for, or if there are masks to keep."""
    checked.masks = sum(box.mask is not None for example in checked.examples for box in example.boxes)
    if not checked.masks and not files.family:
        return
    checked.task = "segmentation"
    if files.family and not files.settings.more:
        require_masks(checked, files.data)
    for example in checked.examples:
        if bare := sum(box.mask is None and not box.ignored for box in example.boxes):
            message = f"{counted(bare, 'object')} with only a box, from which no mask is learned or scored"
            findings.warn("no_mask", example.name, message)


def _join_copies(
    images: list[Annotated], inspected: Sequence[ImageFacts], findings: Findings
) -> tuple[list[Annotated], Sequence[ImageFacts]]:
    """The same file in several class folders of one split is one image with all those classes."""
    firsts: dict[tuple[str | None, str], int] = {}
    for position, (image, facts) in enumerate(zip(images, inspected, strict=True)):
        first = images[firsts.setdefault((image.split, facts.md5), position)]
        if first is not image:
            first.instances = Instances.of_classes(*first.labels, *image.labels)
            findings.repaired("joined_copies", image.name, f"is the same file as {first.name}, which gets its class")
    return [images[position] for position in firsts.values()], selected(inspected, firsts.values())


def _usable_images(
    images: list[Annotated], inspected: Sequence[ImageFacts], in_fractions: set[str], findings: Findings
) -> tuple[list[Annotated], Sequence[ImageFacts]]:
    """The images that can be used, with their boxes repaired and upright, and the facts of each."""
    usable = []
    for position, (image, facts) in enumerate(zip(images, inspected, strict=True)):
        try:
            if facts.fault:
                raise Unusable("unreadable_image", facts.fault)
            if not all(map(tidy_label, image.labels)):
                raise unreadable(f"a class name in {image.origin} has no visible character")
            image.instances = upright_instances(image, facts, image.name in in_fractions, findings)
        except Unusable as fault:
            findings.skip_unusable(image.name, fault)
            continue
        note_conversions(image.name, facts, findings)
        usable.append(position)
    return [images[position] for position in usable], selected(inspected, usable)


def _example(image: Annotated, facts: ImageFacts, ids: dict[str, int]) -> Example:
    instances = numbered(image.instances, ids)
    example = Example(image.name, image.source, facts.md5, facts.height, facts.width, image.split or "", instances)
    look = look_of_thumbnail(facts.thumbnail)
    return example._replace(white_level=facts.white_level, look=look, unchecked=image.unchecked)


def _one_annotation_each(images: list[Annotated], files: DataFiles, findings: Findings) -> list[Annotated]:
    """A table of everything often lies beside the tables of the splits. They must agree, but pre-labels give way."""
    chosen: dict[str, Annotated] = {}
    for image in sorted(images, key=lambda image: image.unchecked):
        if image.name in findings.explained:
            continue
        first = chosen.setdefault(image.name, image)
        if files.sizes.get(image.name, 0) > limits.MAX_IMAGE_BYTES:
            cause = f"the file is larger than the limit of {limits.MAX_IMAGE_BYTES // limits.MB:,} MB"
            findings.skip_unusable(image.name, Unusable("unreadable_image", cause))
        elif first is not image and not image.unchecked:
            _merge_into(first, image, findings)
    return [chosen[name] for name in sorted(chosen) if name not in findings.explained]


def _merge_into(first: Annotated, second: Annotated, findings: Findings) -> None:
    """Join two annotations of one image. It is skipped if they differ, and goes to the later of two splits."""
    if set(first.boxes) != set(second.boxes) or set(first.labels) != set(second.labels):
        what = "boxes" if first.has_boxes or second.has_boxes else "classes"
        cause = f"{first.origin} and {second.origin} give it different {what}; choose one with data.annotations"
        findings.skip_unusable(first.name, Unusable("conflicting_annotations", cause))
    else:
        who = f"{first.origin} and {second.origin} have it"
        first.split = last_split(first.name, (first.split, second.split), who, findings)


def refuse_if_many_skipped(files: DataFiles, findings: Findings, total: int) -> None:
    """Refuse the data if more than data.max_skipped of its `total` labelled images are unusable, or all are."""
    if not total:
        why = next((f" ({each.file}: {each.message})" for each in findings.all if each.kind == "no_boxes"), "")
        raise bad_input(files.data, f"the annotation files describe no image{why}", "Label some images first.")
    skipped = findings.unusable
    allowed = files.settings.max_skipped
    some_are_left = len(skipped) < total
    if some_are_left and len(skipped) / total <= allowed:
        return
    commonest_kind, _ = Counter(finding.kind for finding in skipped).most_common(1)[0]
    typical = next(finding for finding in skipped if finding.kind == commonest_kind)
    cause = f"{len(skipped):,} of {total:,} labelled images cannot be used, such as {typical.file}: {typical.message}"
    fix = "Point data.images at the images" if commonest_kind == "missing_image" else "Repair or remove them"
    if some_are_left:
        fix += f", or raise data.max_skipped (now {allowed:g}); "
        fix += "`shardline check --set data.max_skipped=1` lists them all"
    raise bad_input(printable(files.data), cause, fix + ".")
