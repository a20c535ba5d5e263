"""Run a model on picture files; draw its answers, or write them as pre-labels."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.progress import Progress
from shardline.dataset.formats.labelimg import labelimg_xml
from shardline.vision.images import IMAGE_SUFFIXES, Size, UnreadableImage, decode_upright, encode_jpeg, for_tensorflow
from shardline.vision.models.card import ModelCard
from shardline.vision.serving.drawing import draw_answers
from shardline.vision.tasks import TASKS


@dataclass
class Picture:
    file: str
    name: str  # what its outputs are called: its path below the folder that was given
    size: Size = (0, 0)
    answers: list[dict[str, Any]] = field(default_factory=list)
    fault: str = ""


def find_pictures(locations: list[str], exclude: list[str]) -> list[Picture]:
    pictures = []
    for typed in locations:
        location = storage.absolute(typed)
        if storage.is_folder(location):
            names = [
                info.name
                for info in storage.list_files(location, exclude)
                if info.name.lower().endswith(IMAGE_SUFFIXES) and "/." not in f"/{info.name}"
            ]
            if not names:
                raise bad_input(typed, "there are no pictures in this folder", "Give picture files or their folder.")
            pictures += [Picture(storage.join(typed, name), name) for name in names]
        elif storage.is_file(location):
            pictures.append(Picture(typed, os.path.basename(location)))
        else:
            raise bad_input(typed, "there is no such file or folder", "Give picture files or their folder.")
    return pictures


def _read(picture: Picture) -> tuple[Picture, bytes]:
    try:
        encoded = for_tensorflow(storage.read_bytes(storage.absolute(picture.file)))
        picture.size = decode_upright(encoded).size[::-1]  # in full, since one cut-off file would fail its whole batch
    except (UnreadableImage, OSError) as error:
        picture.fault, encoded = str(error), b""
    return picture, encoded


def answer(
    model: str, card: ModelCard, pictures: list[Picture], min_score: float | None, progress: Progress
) -> Iterator[tuple[Picture, bytes]]:
    """Fill in each picture's answers or its fault. Yields the readable ones, each with its upright bytes."""
    from shardline.vision.serving.inference import BATCH, load_predictor

    predictor, task, labels = load_predictor(model), TASKS[card.spec.task], card.spec.labels
    thresholds = card.thresholds if min_score is None else dict.fromkeys(labels, min_score)
    progress.start("predicting", len(pictures))
    readable = ((picture, encoded) for picture, encoded in in_threads(_read, pictures) if encoded)
    while batch := list(islice(readable, BATCH)):
        for (picture, encoded), prediction in zip(batch, predictor([pair[1] for pair in batch]), strict=True):
            picture.answers = task.answers(prediction, labels, thresholds)
            yield picture, encoded
        progress.advance(len(batch))


def drawing_paths(pictures: list[Picture], folder: str) -> dict[str, str]:
    """A JPEG of its own for each picture's file, and never one of the pictures themselves."""
    originals = {os.path.realpath(picture.file) for picture in pictures}
    paths: dict[str, str] = {}
    taken = set()
    for picture in pictures:
        stem, suffix = os.path.splitext(storage.join(folder, picture.name))
        path, number = stem + (suffix if suffix.lower() in (".jpg", ".jpeg") else ".jpg"), 1
        if os.path.realpath(storage.join(folder, picture.name)) in originals or os.path.realpath(path) in originals:
            raise bad_input(folder, "the drawings would land among the pictures", "Give --draw a folder of its own.")
        while path in taken:
            number += 1
            path = f"{stem}-{number}.jpg"
        taken.add(paths.setdefault(picture.file, path))
    return paths


def write_drawing(picture: Picture, encoded: bytes, path: str) -> None:
    image = decode_upright(encoded)
    draw_answers(image, picture.answers)
    storage.write_bytes(path, encode_jpeg(image, quality=90))


def write_prelabels(picture: Picture, folder: str) -> bool:
    """False if it has an annotation already. The mark keeps it out of eval until LabelImg saves it again."""
    target = Path(folder, picture.name).with_suffix(".xml")
    places = (target, Path(picture.file))
    if any(place.with_suffix(suffix).exists() for place in places for suffix in (".xml", ".XML", ".Xml", ".txt")):
        return False
    boxes = [(found["label"], found["box"]) for found in picture.answers]
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        file.write(labelimg_xml(Path(picture.name).name, picture.size, boxes, prelabelled="shardline"))
    return True
