"""Write YOLO label files, with the data.yaml that Ultralytics reads and the classes.txt that LabelImg reads."""

import posixpath
from collections.abc import Sequence

import yaml

from shardline.core.data.instances import Box
from shardline.core.data.masks import Outline, RunLengths, rectangle
from shardline.dataset.annotations import Annotated
from shardline.dataset.files.image_index import without_suffix
from shardline.dataset.formats.common.format import class_list

_KEY_OF_SPLIT = {"train": "train", "eval": "val", "test": "test"}


def write(images: Sequence[Annotated], classes: Sequence[str] = ()) -> dict[str, bytes]:
    """A text file for each image, which is empty for a negative example."""
    names = class_list(images, classes)
    ids = {label: class_id for class_id, label in enumerate(names)}
    contents = {}
    for image in images:
        # Ultralytics takes all rows of a file for outlines if one is.
        values_of = _centre_and_sides if image.instances.masks is None else _outline
        rows = [_row(ids[box.label], values_of(box, *(image.size or (1, 1)))) for box in image.boxes]
        contents[_label_file(image.name)] = "".join(rows).encode()
    config = {**_split_paths(images), "nc": len(names), "names": names}
    contents["data.yaml"] = yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode(errors="replace")
    contents["classes.txt"] = "".join(f"{name}\n" for name in names).encode(errors="replace")
    return contents


def _label_file(image: str) -> str:
    """Where Ultralytics looks: with labels in place of the last folder called images, or else beside the image."""
    before, images_folder, after = f"/{without_suffix(image)}.txt".rpartition("/images/")
    return (f"{before}/labels/{after}" if images_folder else after).removeprefix("/")


def _row(class_id: int, values: list[float]) -> str:
    return " ".join([str(class_id), *(f"{value:.8f}" for value in values)]) + "\n"


def _outline(box: Box, width: float, height: float) -> list[float]:
    if isinstance(box.mask, RunLengths) and (traced := box.mask.outline(box.mask.size)).polygons:
        return traced.as_one_polygon()
    outline = box.mask if isinstance(box.mask, Outline) else rectangle(box[:4])
    return outline.scaled(1 / width, 1 / height).as_one_polygon()


def _centre_and_sides(box: Box, width: float, height: float) -> list[float]:
    centre = ((box.xmin + box.xmax) / 2 / width, (box.ymin + box.ymax) / 2 / height)
    sides = ((box.xmax - box.xmin) / width, (box.ymax - box.ymin) / height)
    return [*centre, *sides]


def _split_paths(images: Sequence[Annotated]) -> dict[str, str | list[str]]:
    paths: dict[str, str | list[str]] = {}
    for split, key in _KEY_OF_SPLIT.items():
        if folders := sorted({posixpath.dirname(image.name) or "." for image in images if image.split == split}):
            paths[key] = folders[0] if len(folders) == 1 else folders
    return paths
