"""Export a model for LiteRT, and measure the export beside the SavedModel."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.data.label_map import LabelMap
from shardline.core.data.tfrecord import parse_example, read_records
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.records.tile_shards import TileEncoder, by_original
from shardline.dataset.records.tiles import cut_tiles
from shardline.store.manifests import MANIFEST, Examples, Records
from shardline.store.root import Root, root_around
from shardline.tools.model.evaluate import read_for_model, splits_to_score
from shardline.vision.images import read_for_tensorflow
from shardline.vision.models.card import ModelCard
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.tasks import TASKS
from shardline.vision.tasks.scores import Figures

if TYPE_CHECKING:
    from shardline.vision.serving.inference import Predictor

CALIBRATION_IMAGES = 100
LATENCY_IMAGES = 20


@dataclass(frozen=True)
class Samples:
    """The images that an export needs."""

    labels: LabelMap
    held_out: list[Example]  # to score on
    calibration: list[bytes]  # encoded training images, for int8


class Measured(BaseModel):
    """How good, how large and how fast one form of the model is."""

    path: str
    score: float | None
    figures: Figures  # that score, and the others that are shown beside it
    bytes: int
    latency_ms: float  # the median, from one encoded image to its prediction


def samples_from_root(model: str, card: ModelCard) -> Samples:
    """Samples from the eval split and the training records of the run that made the model."""
    fix = "Give labelled images to calibrate and score on with --data."
    outside_its_root = bad_input(model, "the model is not in the root that holds its data", fix)
    root = root_around(model)
    if root is None:
        raise outside_its_root
    examples = Examples.read_if_there(root.artifact(Examples.stage, card.examples, MANIFEST))
    records = Records.read_if_there(root.artifact(Records.stage, card.records, MANIFEST))
    if examples is None or records is None:
        raise outside_its_root

    held_out = examples.load(root).split("eval")
    first_file = held_out[0].source.location
    if not storage.is_file(first_file):
        raise bad_input(first_file, "the eval images have moved", fix)
    calibration = list(islice(_training_images(records, root), CALIBRATION_IMAGES))
    return Samples(examples.labels, held_out, calibration)


def _training_images(records: Records, root: Root) -> Iterator[bytes]:
    for shard in records.shards(root, "train"):
        with storage.open_read(shard) as file:
            for record in read_records(file):
                yield parse_example(record)["image/encoded"][0]


def samples_from_data(data: str, card: ModelCard, progress: Progress) -> Samples:
    """Samples from labelled data, for a model that is outside its root."""
    dataset = read_for_model(data, DataSettings(), card, progress)
    held_out = next(iter(splits_to_score(dataset).values()))
    train = dataset.split("train") or dataset.examples
    shuffled = sorted(train, key=lambda example: example.md5)
    return Samples(dataset.labels, held_out, _calibration_images(shuffled[:CALIBRATION_IMAGES], card.spec))


def _calibration_images(examples: list[Example], spec: NetworkSpec) -> list[bytes]:
    """What the network sees of these examples: whole images, or a sample of their tiles."""
    if not spec.tiling:
        return [read_for_tensorflow(example.source) for example in examples]
    encoder = TileEncoder(spec.labels, spec.tiling, spec.image_size)
    tiles = cut_tiles(examples, spec.tiling)[:CALIBRATION_IMAGES]
    return [content for group in by_original(tiles) for content, _ in encoder.images(group)]


def export_tflite(
    model: str, card: ModelCard, target: str, quantize: str | None, samples: Samples, progress: Progress
) -> dict[str, Measured]:
    """Write the .tflite file and its card, and measure both the SavedModel and the export."""
    progress.start("converting", 0)
    from shardline.vision.serving.inference import load_predictor, predict_examples
    from shardline.vision.serving.lite import convert, lite_predictor

    task = TASKS[card.spec.task]
    content = convert(model, quantize, samples.calibration)
    storage.write_bytes(target, content)
    card.write(f"{target}.json")

    def measure(path: str, size: int, predictor: "Predictor") -> Measured:
        predictions = predict_examples(predictor, samples.held_out, progress)
        scores = task.score(samples.held_out, predictions, samples.labels)
        latency = _latency_ms(predictor, samples.held_out[:LATENCY_IMAGES])
        figures = {name: scores.overall[name] for name in task.shown_metrics}
        return Measured(path=path, score=figures[task.metric], figures=figures, bytes=size, latency_ms=latency)

    progress.start("scoring both", 2 * len(samples.held_out))
    lite = lite_predictor(content, card.spec)
    saved_model_size = sum(file.size for file in storage.list_files(model))
    return {
        "saved_model": measure(model, saved_model_size, load_predictor(model)),
        "tflite": measure(target, len(content), lite),
    }


def _latency_ms(predictor: "Predictor", examples: list[Example]) -> float:
    seconds = []
    for example in examples:
        encoded = read_for_tensorflow(example.source)
        started = time.perf_counter()
        predictor([encoded])
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 1)
