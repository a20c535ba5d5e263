"""A split's images and labels for a look at some of them, without TensorFlow."""

from collections.abc import Iterator, Sequence

import numpy as np

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.data.instances import Instances
from shardline.core.data.tfrecord import parse_example, read_records
from shardline.tasks import TASKS


def labelled_images(shards: Sequence[str], task: TaskName) -> Iterator[tuple[bytes, Instances]]:
    """Each encoded image with its labels."""
    for shard in shards:
        with storage.open_read(shard) as file:
            for record in map(parse_example, read_records(file)):
                [encoded] = record["image/encoded"]
                if not TASKS[task].has_boxes:
                    yield encoded, Instances(np.array(record["image/class/label"], int))
                else:
                    corners = [record[f"image/object/bbox/{corner}"] for corner in ("ymin", "xmin", "ymax", "xmax")]
                    yield encoded, Instances(np.array(record["image/object/class/label"]), np.transpose(corners))
