"""Write a student's records: the run's own and the unlabelled images, each with what the teacher made of it."""

import heapq
import math
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice, tee
from typing import NamedTuple

from shardline.core import storage
from shardline.core.data.dataset import Example, read_examples
from shardline.core.data.tfrecord import (
    bytes_feature,
    frame,
    int_feature,
    parse_example,
    read_records,
    serialize_example,
)
from shardline.core.progress import Progress
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Written, deal, shard_count, shard_locations, write_shards
from shardline.dataset.records.tile_shards import TileEncoder, plan_tile_shards, write_tile_shards
from shardline.dataset.records.tiles import cut_tiles
from shardline.models.lineage import read_hashes, trained_on, write_hashes
from shardline.models.runtime import tf
from shardline.models.sizing import resize_for
from shardline.store.manifests import EXAMPLES_FILE, MOST_EVAL_IMAGES, TRAIN_HASHES, Records, Split
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.training.devices.hardware import Hardware
from shardline.training.distillation.teacher import Lesson, Projection, Teacher
from shardline.training.targets.taught import TEACHER_KEY

IMAGE = "image/encoded"


class _Taught(NamedTuple):
    place: float  # in its split, from 0 to 1
    record: bytes
    lesson: Lesson


def write_taught_records(
    folder: str,
    root: Root,
    records: Records,
    unlabelled: Sequence[Example],
    model: str,
    hardware: Hardware,
    progress: Progress,
) -> Records:
    """`model` is the teacher's SavedModel on this machine."""
    own = records.splits["train"]
    with tempfile.TemporaryDirectory() as scratch, tf.device(hardware.io_device):
        added = _resized(unlabelled, records, scratch, progress) if unlabelled else []
        images = own.images + sum(shard.images for shard in added)
        teacher = Teacher(model, records.image_size, hardware, images, progress)
        thresholds = _thresholds(teacher, records, root, progress) if added else {}

        progress.start("asking the teacher", images)
        labelled = _taught(teacher, records.shards(root, "train"), own.images, predicts=False)
        others = _taught(teacher, [shard.location for shard in added], images - own.images, predicts=True)
        mixed = heapq.merge(labelled, others, key=lambda taught: taught.place)
        sample = list(islice(mixed, Projection.images_to_fit(teacher.shape)))
        projection = Projection([taught.lesson for taught in sample], teacher.shape[-1])
        most_boxes = records.statistics.most_boxes

        def completed(taught: _Taught) -> bytes:
            nonlocal most_boxes
            _, record, lesson = taught
            features = {TEACHER_KEY: bytes_feature([projection(lesson)])}
            if lesson.prediction is None:
                return record + serialize_example(features)  # joined, two examples are read as one
            labels = teacher.labels(lesson.prediction, thresholds)
            most_boxes = max(most_boxes, len(labels.corners))
            height, width = lesson.extent
            features |= {"image/height": int_feature([height]), "image/width": int_feature([width])}
            features |= TASKS[records.task].label_rules.record_fields(labels, records.labels)
            return serialize_example(features | {IMAGE: bytes_feature(parse_example(record)[IMAGE])})

        size = own.bytes + sum(shard.bytes for shard in added) + images * math.prod(teacher.shape)
        train = _write_split(folder, map(completed, chain(sample, mixed)), images, shard_count(size))

    for name in [*records.splits["eval"].shards, EXAMPLES_FILE]:
        storage.copy_file(records.path(root, name), storage.join(folder, name))
    looks = {example.md5: example.look for example in unlabelled} | read_hashes(records.path(root, TRAIN_HASHES))
    write_hashes(storage.join(folder, TRAIN_HASHES), trained_on(model) | looks)
    statistics = records.statistics.model_copy(update={"most_boxes": most_boxes})
    splits = {"train": train, "eval": records.splits["eval"]}
    return records.model_copy(update={"splits": splits, "statistics": statistics})


def _resized(unlabelled: Sequence[Example], records: Records, folder: str, progress: Progress) -> list[Written]:
    """As Transform writes its own, but without labels."""
    if records.tiling:
        tile_encoder = TileEncoder(records.labels, records.tiling, records.image_size)
        tile_shards = plan_tile_shards(cut_tiles(unlabelled, records.tiling), folder, tile_encoder)
        return write_tile_shards(tile_shards, tile_encoder, progress)
    shards = deal(records.task, unlabelled, shard_locations(folder, "unlabelled", 1))
    return write_shards(shards, Encoder(records.labels, resize_for(records.task, records.image_size)), progress)


def _thresholds(teacher: Teacher, records: Records, root: Root, progress: Progress) -> dict[int, float]:
    """Those that the Evaluator would give the teacher."""
    task = TASKS[records.task]
    if task.names_one_class:
        return {}
    examples = list(islice(read_examples(records.path(root, EXAMPLES_FILE)), MOST_EVAL_IMAGES))
    progress.start("scoring the teacher", len(examples))
    lessons = (taught.lesson for taught in _taught(teacher, records.shards(root, "eval"), len(examples), predicts=True))
    predictions = [lesson.prediction for lesson in lessons if lesson.prediction is not None]
    return task.match(examples, predictions, records.labels).thresholds()


def _taught(teacher: Teacher, shards: list[str], images: int, predicts: bool) -> Iterator[_Taught]:
    """The first so many `images` of the shards."""
    records, to_decode = tee(islice(_records_in(shards), images))
    lessons = teacher.lessons((parse_example(record)[IMAGE][0] for record in to_decode), predicts)
    for number, (lesson, record) in enumerate(zip(lessons, records, strict=True)):
        yield _Taught(number / images, record, lesson)


def _records_in(shards: list[str]) -> Iterator[bytes]:
    for shard in shards:
        with storage.open_read(shard) as file:
            yield from read_records(file)


def _write_split(folder: str, records: Iterator[bytes], images: int, shards: int) -> Split:
    split = Split(images=images, bytes=0, shards=[])
    for number, location in enumerate(shard_locations(folder, "train", shards)):
        with storage.open_write(location) as file:
            for record in islice(records, len(range(number, images, shards))):
                split.bytes += file.write(frame(record))
        split.shards.append(location.removeprefix(f"{folder}/"))
    return split
