"""A frozen backbone's features, computed once and kept in a file that later runs find by its content's key.

Rows are read as they are needed, so the system's page cache holds them in memory where there is room.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.training.batch import Batch
from shardline.vision.networks.network import Network
from shardline.vision.runtime import tf

FLOAT16_MAX = 65504.0


class FeatureCache:
    def __init__(self, network: Network, batches: tf.data.Dataset, rows: int, file: Path) -> None:
        """The first `rows` examples of `batches`."""

        def extract(batch: Batch) -> Batch:
            features = network.features(batch["images"])
            halves = {level: _in_16_bits(values) for level, values in features.items()}
            return {"features": halves, "extents": batch["extents"], "targets": batch["targets"]}

        self._extract = tf.function(extract, autograph=False).get_concrete_function(batches.element_spec)
        self._batches = batches
        self._file = file
        self.rows = rows
        self._structure = self._extract.structured_outputs
        self._columns = tf.nest.flatten(self._structure)
        self._row = np.dtype([("", column.dtype.as_numpy_dtype, tuple(column.shape[1:])) for column in self._columns])

    @property
    def bytes(self) -> int:
        return self.rows * self._row.itemsize

    def open(self, progress: Progress) -> None:
        if not (self._file.is_file() and self._file.stat().st_size == self.bytes):
            self._compute(progress)
        self._file.touch()  # the least recently used files make room for new ones
        self._reader = self._file.open("rb", buffering=0)  # held open, it survives another run's clearing out

    def _compute(self, progress: Progress) -> None:
        left = self.rows
        with storage.open_write(str(self._file)) as file:
            for batch in self._batches.prefetch(2):
                columns = [column.numpy()[:left] for column in tf.nest.flatten(self._extract(batch))]
                rows = np.empty(len(columns[0]), self._row)
                for name, column in zip(self._row.names or (), columns, strict=True):
                    rows[name] = column
                file.write(rows.view(np.uint8).data)
                progress.advance(len(rows))
                left -= len(rows)

    def _read(self, indices: np.ndarray) -> list[np.ndarray]:
        columns = [np.empty((len(indices), *like.shape[1:]), like.dtype.as_numpy_dtype) for like in self._columns]
        for place, index in enumerate(indices.tolist()):
            buffers = [column[place : place + 1].reshape(-1).view(np.uint8).data for column in columns]
            os.preadv(self._reader.fileno(), buffers, index * self._row.itemsize)
        return columns

    def _gather(self, indices: tf.Tensor) -> Batch:
        columns = tf.numpy_function(self._read, [indices], [column.dtype for column in self._columns])
        for column, model in zip(columns, self._columns, strict=True):
            column.set_shape([indices.shape[0], *model.shape[1:]])
        batch: Batch = tf.nest.pack_sequence_as(self._structure, columns)
        return batch

    def shuffled(self, batch_size: int, seed: int, first: int) -> tf.data.Dataset:
        order = tf.data.Dataset.range(self.rows).shuffle(self.rows, seed).repeat().skip(first * batch_size)
        return order.batch(batch_size, drop_remainder=True).map(self._gather)

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        """The last batch is filled up from the start, to keep its shape."""
        for start in range(0, self.rows, batch_size):
            indices = np.arange(start, start + batch_size) % self.rows
            yield tf.nest.pack_sequence_as(self._structure, self._read(indices))


def _in_16_bits(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.bfloat16:
        return values
    return tf.cast(tf.clip_by_value(values, -FLOAT16_MAX, FLOAT16_MAX), tf.float16)


def make_room(folder: Path, keep: list[Path], needed: int, budget: int) -> bool:
    """Clear out old features until `needed` bytes for `keep` fit the budget, and leave half the free disk alone."""
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {file: file.stat() for file in folder.glob("*.features")}
    available = shutil.disk_usage(folder).free + sum(stat.st_size for stat in sizes.values())
    budget = min(budget, available // 2)
    if needed > budget:
        return False
    for file in sorted(sizes.keys() - keep, key=lambda file: -sizes[file].st_mtime):
        needed += sizes[file].st_size
        if needed > budget:
            file.unlink(missing_ok=True)
    return True
