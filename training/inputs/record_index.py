"""One split's labels in memory, and the place of each image in its shards, so that any image can be read alone."""

from collections.abc import Iterator

import numpy as np

from shardline.core import storage
from shardline.core.data.tfrecord import frame
from shardline.core.errors import ShardlineError
from shardline.models.runtime import tf
from shardline.training.batch import Batch
from shardline.training.inputs.records import Inputs

# Around each record of a TFRecord file: its length and that length's checksum before, its own checksum after.
BYTES_BEFORE = 12
BYTES_AFTER = 4
SCAN_BATCH = 256


class RecordIndex:
    def __init__(self, inputs: Inputs) -> None:
        self._shards = inputs.shards
        numbers = tf.data.Dataset.range(len(inputs.shards))

        def entries(number: tf.Tensor) -> tf.data.Dataset:
            records = inputs.records_of(tf.gather(inputs.shards, number))
            return records.map(lambda record: _entry(inputs, record) | {"shard": number})

        batches = []

        def scan() -> Iterator[Batch]:
            """A batch of targets at a time, since a crowded image pads its whole batch."""
            examples = numbers.flat_map(entries).take(inputs.images)
            for batch in inputs.targets.in_batches(examples, SCAN_BATCH, drop_remainder=False).as_numpy_iterator():
                yield batch.pop("targets")
                batches.append(batch)

        self._targets_of = inputs.targets.in_memory(scan())
        columns = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
        self.image_ids: np.ndarray = columns["image_id"]  # a hash of each image's pixels, whatever its name and labels
        self._extents = columns["extents"]
        self._shard_numbers = columns["shard"]
        self._lengths = columns["length"]
        self._starts = _starts(self._shard_numbers, self._lengths)

    def __len__(self) -> int:
        return len(self.image_ids)

    def labels(self, images: list[int]) -> Batch:
        """The "extents" and "targets" of a batch."""
        return {"extents": self._extents[images], "targets": self._targets_of(images)}

    def record(self, image: int) -> bytes:
        shard = self._shards[self._shard_numbers[image]]
        with storage.open_read(shard) as file:
            file.seek(self._starts[image] - BYTES_BEFORE)
            framed = file.read(BYTES_BEFORE + self._lengths[image] + BYTES_AFTER)
        record = framed[BYTES_BEFORE:-BYTES_AFTER]
        # Unchecked, a damaged image's features would be cached as those of the sound one.
        if len(record) < self._lengths[image] or frame(record) != framed:
            raise ShardlineError(f"{shard} changed during training. Run the pipeline again to have it written anew.")
        return record


def _entry(inputs: Inputs, record: tf.Tensor) -> Batch:
    encoded, labels = inputs.parse(record)
    image_id = tf.bitcast(tf.fingerprint([encoded])[0], tf.int64)
    return labels | {"image_id": image_id, "length": tf.strings.length(record)}


def _starts(shard_numbers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Where each record begins in its shard."""
    framed = lengths.astype(np.int64) + BYTES_BEFORE + BYTES_AFTER
    before = np.cumsum(framed) - framed
    first_of_shard = np.searchsorted(shard_numbers, shard_numbers)
    return before - before[first_of_shard] + BYTES_BEFORE
