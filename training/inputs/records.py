"""The input pipeline: read, decode once, cache, shuffle, batch. Pixels stay uint8 throughout."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from shardline.core import storage
from shardline.core.data.tfrecord import read_records
from shardline.core.parallel.resources import usable_cores
from shardline.models.graph.preprocessing import on_canvas, resized
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.training.batch import Batch
from shardline.training.targets import Targets, targets_for

Caching = Literal["images", "records", "nothing"]
SHUFFLE_BUFFER = 4096  # Transform has shuffled globally, so this only has to vary the batches
SHUFFLE_SHARE = 0.5  # of the memory budget. Records that come and go leave gaps, so they take more than their size
IMAGE_FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/height": tf.io.FixedLenFeature([], tf.int64),
    "image/width": tf.io.FixedLenFeature([], tf.int64),
}


def _read_in_python(shard: bytes) -> Iterator[bytes]:
    with storage.open_read(shard.decode()) as file:
        yield from read_records(file)


@dataclass(frozen=True)
class Inputs:
    """One split's records, as batches for one network."""

    network: Network
    shards: list[str]
    images: int
    record_bytes: int
    most_boxes: int
    memory_budget: int
    sharing_hosts: int = 1  # that read these same shards
    host: int = 0  # of each `sharing_hosts` records, the one to keep

    @property
    def targets(self) -> Targets:
        return targets_for(self.network)

    @property
    def decoded_bytes(self) -> int:
        return self.images * math.prod(self.network.spec.image_size) * 3

    @property
    def caching(self) -> Caching:
        if self.decoded_bytes <= self.memory_budget:
            return "images"
        return "records" if self.record_bytes <= self.memory_budget else "nothing"

    def parse(self, record: tf.Tensor) -> tuple[tf.Tensor, Batch]:
        """The encoded image, and its "extents" and "targets"."""
        parsed = tf.io.parse_single_example(record, self.targets.record_features | IMAGE_FEATURES)
        stored = tf.stack([parsed["image/height"], parsed["image/width"]])
        extent = tf.cast(tf.minimum(stored, self.network.spec.image_size), tf.float32)
        targets = self.targets.parse(parsed, extent)
        return parsed["image/encoded"], {"extents": extent, "targets": targets}

    def _decode(self, record: tf.Tensor) -> Batch:
        encoded, labels = self.parse(record)
        image = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")
        size = self.network.spec.image_size
        fits = tf.reduce_all(tf.shape(image)[:2] <= size)  # a classifier may read fewer pixels than its records have
        image = tf.cond(fits, lambda: image, lambda: tf.cast(resized(image, size), tf.uint8))
        return labels | {"images": on_canvas(image, size)}

    def _decode_unlabelled(self, record: tf.Tensor) -> Batch:
        return {name: value for name, value in self._decode(record).items() if name != "targets"}

    def decode_batch(self, records: tf.Tensor) -> Batch:
        """The "images" and "extents" alone."""
        dtypes = {"images": tf.uint8, "extents": tf.float32}
        batch: Batch = tf.map_fn(self._decode_unlabelled, records, fn_output_signature=dtypes)
        return batch

    def decoded(self, records: tf.data.Dataset) -> tf.data.Dataset:
        return records.map(self._decode, usable_cores())

    def records_of(self, shard: tf.Tensor) -> tf.data.Dataset:
        if self.shards[0].startswith("s3://"):  # TensorFlow has a file system only for gs://
            record = tf.TensorSpec([], tf.string)
            return tf.data.Dataset.from_generator(_read_in_python, args=[shard], output_signature=record)
        return tf.data.TFRecordDataset(shard)

    def records(self) -> tf.data.Dataset:
        """Those of all shards, in order."""
        return tf.data.Dataset.from_tensor_slices(self.shards).flat_map(self.records_of)

    def in_order(self, batch_size: int) -> tf.data.Dataset:
        """The first `images` records, without targets. The last batch is filled up from the start."""
        examples = self.records().take(self.images).map(self._decode_unlabelled, usable_cores())
        return examples.repeat().batch(batch_size, drop_remainder=True).take(math.ceil(self.images / batch_size))

    def first(self, images: int) -> "Inputs":
        """Only the shards that hold about so many images."""
        shards = self.shards[: math.ceil(len(self.shards) * images / self.images)]
        record_bytes = self.record_bytes * len(shards) // len(self.shards)
        return replace(self, shards=shards, images=min(images, self.images), record_bytes=record_bytes)

    def for_host(self, host: int, hosts: int) -> "Inputs":
        """This host's share: whole shards where they divide evenly, and otherwise every so many examples."""
        if hosts == 1 or self.images < hosts:
            return self
        share = replace(self, images=math.ceil(self.images / hosts), record_bytes=self.record_bytes // hosts)
        if len(self.shards) % hosts == 0:
            return replace(share, shards=self.shards[host::hosts])
        return replace(share, sharing_hosts=hosts, host=host)

    def shuffled(self, batch_size: int, seed: int, first: int = 0) -> tf.data.Dataset:
        """Endless batches from number `first` on, with every image once in each epoch. Their boxes vary in number."""
        files = tf.data.Dataset.from_tensor_slices(self.shards)
        if self.sharing_hosts == 1:  # hosts that split examples must all read them in one order
            files = files.shuffle(len(self.shards), seed)
        records = files.interleave(self.records_of, cycle_length=min(len(self.shards), 16))
        records = records.shard(self.sharing_hosts, self.host)
        if self.caching == "images":
            examples = self.decoded(records).cache().shuffle(min(self.images, SHUFFLE_BUFFER), seed).repeat()
            examples = examples.skip(first * batch_size)
        else:
            room = max(batch_size, int(SHUFFLE_SHARE * self.memory_budget * self.images / self.record_bytes))
            if self.caching == "records":
                records = records.cache()
                room = self.images  # the buffer only points into the cache
            records = records.shuffle(min(self.images, SHUFFLE_BUFFER, room), seed).repeat()
            examples = self.decoded(records.skip(first * batch_size))
        return self.targets.in_batches(examples, batch_size)
