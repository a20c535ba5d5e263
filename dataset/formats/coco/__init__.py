"""COCO JSON: one file for the whole set, one for each split, or one for each image."""

import posixpath
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable

from shardline.core.data.instances import Box, Instances
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Annotated, Findings, Reading, Unusable, stated_size, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, splits_of_files, with_siblings
from shardline.dataset.formats.coco.boxes import MASK, JsonObject, box_of, refuse_other_layouts
from shardline.dataset.formats.coco.document import Document, by_id, holds_coco, parse, parse_whole_set, plain_id
from shardline.dataset.formats.coco.writing import write
from shardline.dataset.formats.common.class_numbers import refuse_shifted
from shardline.dataset.formats.common.format import Format

_NAME = re.compile(r"(?i)(\.coco|(^|/)instances_[^/]*)\.json$")  # counts even when too damaged to show its content
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_SAMPLE = 20


def find(files: DataFiles) -> list[str]:
    names = files.annotations(".json")
    single = [name for name in names if files.index.has_namesake(name)]
    # Other formats also have a file for each image, so a sample decides whether to look at them all.
    if not any(holds_coco(files, name) for name in single[:: 1 + len(single) // _SAMPLE]):
        names = [name for name in names if not files.index.has_namesake(name) or _NAME.search(name)]
    verdicts = {name: bool(_NAME.search(name)) or holds_coco(files, name) for name in names}
    found = [name for name in names if verdicts[name]]
    damaged = [name for name in names if verdicts[name] is None]
    names = sorted({*found, *with_siblings(found, damaged), *filter(files.index.has_namesake, damaged)})
    return [name for name in names if not posixpath.basename(name).startswith(_OTHER_TASKS)] or names


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    single = {name for name in names if files.index.has_namesake(name)} if len(names) > 1 else set()
    splits = splits_of_files([name for name in names if name not in single])
    images = []
    for name in names:
        if name in single:
            images += _read_file_of_one_image(files, name, findings)
        else:
            images += _read_shared_file(files, name, splits[name], findings)
    origin = ", ".join(name for name, split in splits.items() if split)
    return Reading("detection", images, origin or "the images' split fields")


def _read_shared_file(files: DataFiles, name: str, split: str | None, findings: Findings) -> list[Annotated]:
    document = parse_whole_set(files, name, findings)
    is_labelled = bool(document.annotations)
    images = _images_in(files, name, document, findings if is_labelled else Findings())
    if not is_labelled:
        findings.warn("unread_labels", name, "has no annotations, so its images count as unlabelled")
        return []
    for image in images:
        image.split = split or image.split
    return images


def _read_file_of_one_image(files: DataFiles, name: str, findings: Findings) -> list[Annotated]:
    """Damage costs only that image, and no annotations make it a negative example."""
    image = None
    try:
        image = files.index.beside(name)
        document = parse([files.text(name, findings)], files.keeps_masks)
    except Unusable as fault:
        findings.skip_unusable(name, fault, image)
        return []
    return _images_in(files, name, document, findings)


def _images_in(files: DataFiles, name: str, document: Document, findings: Findings) -> list[Annotated]:
    where = files.where(name)
    named = ({"file_name": entry.get("filename") or entry.get("coco_url")} | entry for entry in document.images)
    listed = by_id(named, "image", "file_name", where)
    categories = by_id(document.categories, "category", "name", where)
    labels = {category_id: str(category.name) for category_id, category in categories.items()}
    by_image, used_categories = _index(document.annotations)
    _refuse_shifted_ids("category", used_categories, set(categories), where)
    _refuse_shifted_ids("image", set(by_image), set(listed), where)
    refuse_other_layouts(where, document.annotations)

    # Some converters list an image once for each of its boxes.
    ids_by_file = defaultdict(list)
    for image_id, entry in listed.items():
        ids_by_file[str(entry.name)].append(image_id)

    images = []
    for file_name, image in files.index.find_all(ids_by_file, name).items():
        # What has been read is let go, so that the images take its place in memory.
        image_ids = ids_by_file.pop(file_name)
        image_entry = document.images[listed.pop(image_ids[0]).position]
        own = [document.annotations[position] for image_id in image_ids for position in by_image.pop(image_id, ())]
        if not isinstance(image, str):
            fault = image or files.missing_image(file_name, f"there is no image {quoted(file_name)}")
            findings.skip_unusable(name, fault)
            continue
        try:
            boxes = Instances.of(_box(annotation, labels, name, files.keeps_masks) for annotation in own)
        except Unusable as box_fault:
            findings.skip_unusable(image, box_fault)
            continue
        size = stated_size(image_entry.get("width"), image_entry.get("height"))
        annotated = Annotated(image, files.source(image), name, boxes, size, layout="xywh")
        annotated.masks = sum(bool(annotation.get(MASK)) for annotation in own)
        annotated.drawn_upright = document.contributor == "Label Studio"
        annotated.unchecked = image_entry.get("prelabelled") == "shardline"
        if isinstance(split := image_entry.get("split"), str):
            annotated.split = split_named(split)
        images.append(annotated)
    for image_id in by_image:
        fault_of_file = unreadable(f"annotations have the image_id {quoted(image_id)}, which no image has")
        findings.skip_unusable(name, fault_of_file)
    return images


def _index(annotations: Iterable[JsonObject]) -> tuple[dict[str, "array[int]"], set[str]]:
    """The positions of each image's annotations by its id, and the category ids that occur."""
    by_image: dict[str, array[int]] = defaultdict(lambda: array("I"))
    category_ids = set()
    for position, annotation in enumerate(annotations):
        by_image[plain_id(annotation.get("image_id"))].append(position)
        category_ids.add(plain_id(annotation.get("category_id")))
    return by_image, category_ids


def _refuse_shifted_ids(what: str, used: set[str], listed: set[str], where: str) -> None:
    if all(re.fullmatch(r"[0-9]{1,18}", listed_id) for listed_id in used | listed):
        fix = f"Make each {what}_id the id of its {what}."
        refuse_shifted(set(map(int, used)), set(map(int, listed)), where, fix, what)


def _box(annotation: JsonObject, labels: dict[str, str], name: str, with_mask: bool) -> Box:
    what = f"annotation {quoted(annotation.get('id'))} in {name}"
    category_id = annotation.get("category_id")
    label = labels.get(plain_id(category_id))
    if label is None:
        raise unreadable(f"{what} has the category_id {quoted(category_id)}, which no category has")
    box = box_of(annotation, label, what)
    return box._replace(mask=annotation.get(MASK)) if with_mask else box


FORMAT = Format(
    name="coco", description="COCO JSON", tasks=("detection",), find=find, read=read, write=write, suffixes=(".json",)
)
