"""Copies of the inputs with the answers drawn on them."""

import os

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.tools.model.predict.inputs import ImageFile, Inputs, Video
from shardline.vision.images import encode_jpeg
from shardline.vision.serving.drawing import draw_answers
from shardline.vision.tasks.prediction import Answer

DRAWING_QUALITY = 90
LONGEST_JPEG_SIDE = 65_500


def drawing_paths(inputs: Inputs, folder: str) -> dict[str, str]:
    """Where each input's drawing goes, by the input's path. It is a file of its own, and never one of the inputs."""
    sources: list[ImageFile | Video] = [*inputs.images, *inputs.videos]
    originals = {os.path.realpath(storage.absolute(source.path)) for source in sources}
    paths: dict[str, str] = {}
    taken = set()  # in lower case, as some disks compare names
    for source in sources:
        if source.path in paths:  # it was given twice
            continue
        same_name = storage.join(folder, source.name)
        stem, suffix = os.path.splitext(same_name)
        suffixes = (".mp4",) if isinstance(source, Video) else (".jpg", ".jpeg")
        path = same_name if suffix.lower() in suffixes else stem + suffixes[0]
        number = 1
        while path.lower() in taken or _is_a_recording(source, path):
            number += 1
            path = f"{stem}-{number}{suffixes[0]}"
        if os.path.realpath(same_name) in originals or os.path.realpath(path) in originals:
            raise bad_input(folder, "the drawings would land among the inputs", "Give --draw a folder of its own.")
        paths[source.path] = path
        taken.add(path.lower())
    return paths


def _is_a_recording(source: ImageFile | Video, path: str) -> bool:
    """What a camera saw earlier cannot be drawn again, so it is never replaced."""
    return isinstance(source, Video) and source.camera is not None and storage.is_file(path)


def with_answers(pixels: np.ndarray, answers: list[Answer]) -> Image.Image:
    drawing = Image.fromarray(pixels)
    draw_answers(drawing, answers)
    return drawing


def write_drawing(pixels: np.ndarray, answers: list[Answer], path: str) -> None:
    drawing = with_answers(pixels, answers)
    drawing.thumbnail((LONGEST_JPEG_SIDE, LONGEST_JPEG_SIDE))
    storage.write_bytes(path, encode_jpeg(drawing, quality=DRAWING_QUALITY))
