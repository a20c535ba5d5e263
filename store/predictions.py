"""The predictions that a root keeps, by the content of the model and of the image.

A file holds those of one bundle of images, and is named by its own SHA-256. So writers never collide, and a damaged
file shows.
"""

import hashlib
import io
import os
import struct
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Self

import numpy as np

from shardline.core import storage
from shardline.core.data.instances import Appearance, Instances
from shardline.core.storage.checksums import checksums
from shardline.models.card import read_card
from shardline.store.keys import content_key
from shardline.store.manifests import TrainerManifest
from shardline.store.root import Root
from shardline.tasks.segmentation.task import with_box_masks

CACHE = "predictions"
SUFFIX = ".predictions"
REVISION = 2  # raise it when the files' layout changes, or the pixels that an image decodes to
_HEADER = struct.Struct("<32sI")  # an image's MD5, and the length of its prediction


class DamagedPredictions(Exception):
    """A file that is not as it was written."""


def model_digest(saved_model: str) -> str:
    """A hash of all that the model's predictions depend on. Its copies share it, whatever their thresholds."""
    files = checksums(saved_model, lambda name: name == "saved_model.pb" or name.startswith("variables/"))
    return content_key(REVISION, files, read_card(saved_model).spec.white_level)


@dataclass(frozen=True)
class PredictionCache:
    """The folder of one model's predictions."""

    folder: str

    @classmethod
    def of(cls, root: Root, model: str, digest: str) -> Self:
        """`model` is the Trainer's key, which tells `clean` for how long to keep them."""
        return cls(storage.join(root.cache(CACHE), f"{model}-{digest}"))

    def files(self) -> list[str]:
        return [storage.join(self.folder, name) for name in storage.children(self.folder) if name.endswith(SUFFIX)]

    def add(self, by_md5: Mapping[str, Instances]) -> None:
        content = b"".join(_record(md5, prediction) for md5, prediction in by_md5.items())
        storage.write_bytes(storage.join(self.folder, _name_for(content)), content)


def read_file(location: str) -> dict[str, Instances]:
    """The predictions in one file, by the image's MD5. None are in a file that has gone: any cache may be deleted."""
    try:
        content = storage.read_bytes(location)
    except FileNotFoundError:
        return {}
    if not location.endswith(f"/{_name_for(content)}"):
        raise DamagedPredictions(location)
    by_md5 = {}
    records = io.BytesIO(content)
    while header := records.read(_HEADER.size):
        md5, length = _HEADER.unpack(header)
        by_md5[md5.decode()] = _decoded(records.read(length))
    return by_md5


def damaged_files(root: Root) -> list[str]:
    """The locations of the files that are not as they were written. They are safe to delete."""
    damaged = []
    for folder in _folders(root):
        for location in PredictionCache(folder).files():
            try:
                read_file(location)
            except DamagedPredictions:
                damaged.append(location)
    return damaged


def unneeded_folders(root: Root, needed_artifacts: Set[str]) -> list[str]:
    """The locations of the predictions of each model whose artifact is not among these folders below the root."""
    unneeded = []
    for folder in _folders(root):
        model = os.path.basename(folder).partition("-")[0]
        if f"{TrainerManifest.stage}/{model}" not in needed_artifacts:
            unneeded.append(folder)
    return unneeded


def _record(md5: str, prediction: Instances) -> bytes:
    """The header, two counts of rows, the classes, the novelty, the scores, any boxes and any masks."""
    novelty = prediction.appearance.novelty if prediction.appearance else np.nan
    integers = np.append([len(prediction), len(prediction.corners)], prediction.classes).astype("<i4")
    floats = np.concatenate([[novelty], np.asarray(prediction.scores), prediction.corners.ravel()]).astype("<f4")
    masks = [] if prediction.masks is None else [mask.values for mask in prediction.masks]
    encoded = b"".join([integers.tobytes(), floats.tobytes(), *masks])
    return _HEADER.pack(md5.encode(), len(encoded)) + encoded


def _decoded(encoded: bytes) -> Instances:
    rows, box_rows = np.frombuffer(encoded, "<i4", 2).tolist()
    _, classes, novelty, scores, corners, masks = np.split(
        np.frombuffer(encoded, "<f4"), np.cumsum([2, rows, 1, rows, 4 * box_rows])
    )
    boxes = corners.reshape(-1, 4) if box_rows == rows else None
    appearance = None if np.isnan(novelty) else Appearance(novelty.item())
    found = Instances(classes.view("<i4"), boxes, scores, appearance=appearance)
    return with_box_masks(found, masks.view(np.uint8).reshape(rows, -1)) if masks.size else found


def _folders(root: Root) -> list[str]:
    return [storage.join(root.cache(CACHE), name) for name in storage.children(root.cache(CACHE))]


def _name_for(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest() + SUFFIX
