"""Write a checked data set in another format: upright, repaired, and with a folder for each split."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.label_map import format_label_map
from shardline.core.errors import bad_input, full_disk_explained
from shardline.core.parallel.overlap import in_threads
from shardline.core.progress import Progress
from shardline.core.text.display import counted
from shardline.dataset.annotations import Annotated, annotated_in_pixels, label_counts
from shardline.dataset.files.data_files import RECORD_NAME
from shardline.dataset.formats.common.format import Writer
from shardline.dataset.formats.common.prelabel_marks import FORMATS_WITH_OWN_MARK, SUFFIX, marks_of
from shardline.dataset.formats.folders import folder_name
from shardline.tasks import TASKS
from shardline.tools.data.convert_images import unique_stems, upright_file
from shardline.tools.data.convert_targets import (
    TARGETS,
    Loss,
    Target,
    drop_regions,
    fit_boxes,
    fit_class_names,
    mask_losses,
    with_one_class,
)

SPLIT_FOLDERS = {"train": "train", "eval": "valid", "test": "test"}  # as RF-DETR expects them
_DECIMALS = 3
_NEW_FOLDER = "Give --out a new folder."


class Written(BaseModel):
    format: str
    folder: str
    images: int
    boxes: int


def require_free_output(folder: str, locations: Iterable[str]) -> None:
    """Refuse a folder that holds anything, or that a later reading of one of the DATA at `locations` would include."""
    for location in locations:
        if not storage.is_file(location):
            _refuse_inside(folder, location)
        elif not location.lower().endswith(".zip") and not RECORD_NAME.search(location):
            _refuse_inside(folder, posixpath.dirname(location))  # an annotation file's images lie around it
    if storage.is_file(folder) or any(not name.startswith(".") for name in storage.children(folder)):
        raise bad_input(folder, "there is something here already, and convert never overwrites", _NEW_FOLDER)


def _refuse_inside(folder: str, data_folder: str) -> None:
    if Path(folder).resolve().is_relative_to(Path(data_folder).resolve()):
        raise bad_input(
            folder, f"this is part of {data_folder}, which is never changed", "Give --out a folder outside."
        )


def convert(dataset: Dataset, data: str, to: str, folder: str, progress: Progress) -> tuple[Written, list[Loss]]:
    """Write `dataset`, which was read from `data`, to the new or empty `folder`. After a failure nothing is left."""
    target = TARGETS[to]
    if not target.has_class_folders and not target.writer_for(dataset.task):
        raise bad_input(
            data, f"this data has classes but no boxes, and {to} holds only boxes", "Use --to folders or csv."
        )
    # Links and data.images may have led the reader to folders outside DATA.
    plain_files = [example.source for example in dataset.examples if not example.source.member]
    for image_folder in {posixpath.dirname(source.location) for source in plain_files if not source.feature}:
        _refuse_inside(folder, image_folder)

    examples = {example.name: example for example in dataset.examples}
    images, losses = _fitted_images(dataset, data, target)
    boxes = sum(len(examples[image.name].instances.objects) for image in images if image.has_boxes)
    with _removed_after_failure(folder), full_disk_explained(folder):
        images = _write_images(images, examples, target, folder, progress)
        label_files = _label_map(dataset, images)
        if write := target.writer_for(dataset.task):
            label_files |= _label_files(images, list(dataset.labels.values()), write, target.spans_splits)
        else:
            _require_separate_folders(images, folder)
        if to not in FORMATS_WITH_OWN_MARK and (marks := marks_of(images)):
            label_files[f"{SPLIT_FOLDERS['train']}/unchecked{SUFFIX}"] = marks  # no other split has pre-labels
        for name, content in label_files.items():
            _create(folder, name, content)
    return Written(format=to, folder=folder, images=len(images), boxes=boxes), losses


def _fitted_images(dataset: Dataset, data: str, target: Target) -> tuple[list[Annotated], list[Loss]]:
    images = [_annotated(example, dataset) for example in dataset.examples]
    losses = drop_regions(images) if target.has_class_folders or not target.holds_difficult else []
    if target.has_class_folders:
        if not TASKS[dataset.task].names_one_class:
            images, lost = with_one_class(images, data)
            losses += lost
        losses += fit_class_names(images, data)
    losses += fit_boxes(images, target) + mask_losses(images, dataset.masks, target)
    if deep := sum(bool(example.white_level) for example in dataset.examples):
        losses.append(Loss("bit_depth", f"more than 8 bits, in {counted(deep, 'image')}; scaled as for training"))
    return images, losses


def _annotated(example: Example, dataset: Dataset) -> Annotated:
    instances = example.instances.relabelled(dataset.labels)
    image = annotated_in_pixels(example.name, example.source, instances, (example.width, example.height), _DECIMALS)
    image.split = example.split
    image.unchecked = example.unchecked
    return image


@contextmanager
def _removed_after_failure(folder: str) -> Iterator[None]:
    """Half a data set would read as a whole one."""
    existed = storage.is_folder(folder)
    before = set(storage.children(folder))
    try:
        yield
    except BaseException:
        for name in set(storage.children(folder)) - before if existed else [""]:
            storage.remove(storage.join(folder, name))
        raise


def _create(folder: str, name: str, content: bytes) -> None:
    location = storage.join(folder, name)
    if not storage.create(location, content):
        raise bad_input(location, "something else has written this file meanwhile", _NEW_FOLDER)


def _write_images(
    images: list[Annotated], examples: dict[str, Example], target: Target, folder: str, progress: Progress
) -> list[Annotated]:
    """Write the image files, and give the images under their names in `folder`."""
    stems = unique_stems([image.name for image in images])

    def write(image: Annotated) -> Annotated:
        example = examples[image.name]
        content, suffix = upright_file(example)
        subfolder = image.labels[0] if target.has_class_folders else target.image_folder
        name = storage.join(SPLIT_FOLDERS[example.split], subfolder, stems[image.name] + suffix)
        _create(folder, name, content)
        progress.advance()
        return replace(image, name=name)

    progress.start("writing images", len(images))
    return list(in_threads(write, images, storage.is_remote(folder) or images[0].source.remote))


def _require_separate_folders(images: list[Annotated], folder: str) -> None:
    """Some file systems take the classes a and A for one folder."""
    for class_folder in sorted({posixpath.dirname(image.name) for image in images}):
        split_folder, label = posixpath.split(class_folder)
        if label not in storage.children(storage.join(folder, split_folder)):
            cause = "this disk does not tell the class from another that is spelled alike"
            raise bad_input(storage.join(folder, class_folder), cause, "Rename one with data.classes.")


def _label_files(images: list[Annotated], classes: list[str], write: Writer, spans_splits: bool) -> dict[str, bytes]:
    if spans_splits:
        return write(images, classes)
    label_files: dict[str, bytes] = {}
    for split, split_folder in SPLIT_FOLDERS.items():
        in_split = [replace(image, name=posixpath.basename(image.name)) for image in images if image.split == split]
        if in_split:
            label_files |= {f"{split_folder}/{name}": text for name, text in write(in_split, classes).items()}
    return label_files


def _label_map(dataset: Dataset, images: list[Annotated]) -> dict[str, bytes]:
    """A label map, if the classes have other ids than reading the labels would give them."""
    labels = dataset.labels
    used = set(label_counts(images))
    if TASKS[dataset.task].has_boxes and not any(image.has_boxes for image in images):
        return {}  # the boxes have become classes
    if not used.issubset(labels.values()):
        labels = {class_id: folder_name(name) for class_id, name in labels.items()}
    in_name_order = dict(enumerate(sorted(used), TASKS[dataset.task].label_rules.first_class_id))
    differ_only_in_case = len({name.casefold() for name in used}) < len(used)
    if labels == in_name_order and not differ_only_in_case:
        return {}
    return {"label_map.pbtxt": format_label_map(labels).encode()}
