"""The files that `predict` writes: drawings of the answers, and pre-labels."""

import os
from pathlib import Path

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.dataset.formats.voc import labelimg_xml
from shardline.tools.model.predict import ImageFile
from shardline.vision.images import decode_upright, encode_jpeg
from shardline.vision.serving.drawing import draw_answers

DRAWING_QUALITY = 90
ANNOTATION_SUFFIXES = (".xml", ".XML", ".Xml", ".txt")


def drawing_paths(images: list[ImageFile], folder: str) -> dict[str, str]:
    """Where each image's drawing goes, by the image's path. It is a JPEG of its own, and never one of the images."""
    originals = {os.path.realpath(image.path) for image in images}
    paths: dict[str, str] = {}
    taken = set()
    for image in images:
        same_name = storage.join(folder, image.name)
        stem, suffix = os.path.splitext(same_name)
        path = same_name if suffix.lower() in (".jpg", ".jpeg") else f"{stem}.jpg"
        if os.path.realpath(same_name) in originals or os.path.realpath(path) in originals:
            raise bad_input(folder, "the drawings would land among the images", "Give --draw a folder of its own.")
        if image.path in paths:  # it was given twice
            continue
        number = 1
        while path in taken:
            number += 1
            path = f"{stem}-{number}.jpg"
        paths[image.path] = path
        taken.add(path)
    return paths


def write_drawing(image: ImageFile, encoded: bytes, path: str) -> None:
    drawing = decode_upright(encoded)
    draw_answers(drawing, image.answers)
    storage.write_bytes(path, encode_jpeg(drawing, quality=DRAWING_QUALITY))


def write_prelabels(image: ImageFile, folder: str) -> bool:
    """Write the answers as LabelImg XML. Returns False, and writes nothing, if the image has an annotation already."""
    target = Path(folder, image.name).with_suffix(".xml")
    if _has_annotation(target) or _has_annotation(Path(image.path)):
        return False
    boxes = [(answer.label, answer.box) for answer in image.answers if answer.box]
    # The mark keeps the image out of the eval split until LabelImg saves the file again.
    content = labelimg_xml(Path(image.name).name, image.size, boxes, prelabelled="shardline")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        file.write(content)
    return True


def _has_annotation(path: Path) -> bool:
    return any(path.with_suffix(suffix).exists() for suffix in ANNOTATION_SUFFIXES)
