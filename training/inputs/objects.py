"""A split's images and labels for a look at some of them, without TensorFlow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.data.tfrecord import parse_example, read_records


class LabelledImage(NamedTuple):
    encoded: bytes
    classes: np.ndarray  # the id of each box, or of the image
    boxes: np.ndarray | None  # [box, 4]: top, left, bottom and right in 0–1. None for a classifier


def labelled_images(shards: Sequence[str], task: TaskName) -> Iterator[LabelledImage]:
    for shard in shards:
        with storage.open_read(shard) as file:
            for record in map(parse_example, read_records(file)):
                [encoded] = record["image/encoded"]
                if task == "classification":
                    yield LabelledImage(encoded, np.array(record["image/class/label"]), None)
                else:
                    corners = [record[f"image/object/bbox/{corner}"] for corner in ("ymin", "xmin", "ymax", "xmax")]
                    yield LabelledImage(encoded, np.array(record["image/object/class/label"]), np.transpose(corners))
