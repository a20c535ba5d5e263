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
from shardline.core.data.sources import read_source
from shardline.core.data.tfrecord import parse_example, read_records
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.store.manifests import MANIFEST, Examples, Records
from shardline.store.root import root_around
from shardline.tools.model.evaluate import read_for_model, splits_to_score
from shardline.vision.images import for_tensorflow
from shardline.vision.models.card import ModelCard
from shardline.vision.models.sizing import resize_for
from shardline.vision.tasks import TASKS

if TYPE_CHECKING:
    from shardline.vision.serving.inference import Predictor

CALIBRATION_IMAGES = 100
LATENCY_IMAGES = 20


@dataclass(frozen=True)
class Samples:
    labels: LabelMap
    held_out: list[Example]
    calibration: list[bytes]


class Measured(BaseModel):
    path: str
    score: float | None
    bytes: int
    latency_ms: float  # median, from one encoded picture to its answers


def samples_from_root(model: str, card: ModelCard) -> Samples:
    """The eval split and training records of the run that made the model."""
    root, fix = root_around(model), "Give labelled images to calibrate and score on with --data."
    examples = root and Examples.read_if_there(root.artifact(Examples.stage, card.examples, MANIFEST))
    records = root and Records.read_if_there(root.artifact(Records.stage, card.records, MANIFEST))
    if not (root and examples and records):
        raise bad_input(model, "the model is not in the root that holds its data", fix)
    held_out = examples.load(root).split("eval")
    if not storage.is_file(held_out[0].source.location):
        raise bad_input(held_out[0].source.location, "the eval images have moved", fix)

    def pictures() -> Iterator[bytes]:
        for shard in records.shards(root, "train"):
            with storage.open_read(shard) as file:
                yield from (parse_example(record)["image/encoded"][0] for record in read_records(file))

    return Samples(examples.labels, held_out, list(islice(pictures(), CALIBRATION_IMAGES)))


def samples_from_data(data: str, card: ModelCard, progress: Progress) -> Samples:
    dataset = read_for_model(data, DataSettings(), card.spec, progress)
    train = sorted(dataset.split("train") or dataset.examples, key=lambda example: example.md5)[:CALIBRATION_IMAGES]
    held_out = next(iter(splits_to_score(dataset).values()))
    return Samples(dataset.labels, held_out, [for_tensorflow(read_source(example.source)) for example in train])


def export_tflite(
    model: str, card: ModelCard, target: str, quantize: str | None, samples: Samples, progress: Progress
) -> dict[str, Measured]:
    progress.start("converting", 0)
    from shardline.vision.serving.inference import load_predictor, predict_examples
    from shardline.vision.serving.lite import convert, lite_predictor

    task, content = TASKS[card.spec.task], convert(model, quantize, samples.calibration)
    storage.write_bytes(target, content)
    card.write(f"{target}.json")

    def measure(path: str, size: int, predictor: "Predictor") -> Measured:
        scores = task.score(samples.held_out, predict_examples(predictor, samples.held_out, progress), samples.labels)
        latency = _latency_ms(predictor, samples.held_out[:LATENCY_IMAGES])
        return Measured(path=path, score=scores.overall[task.metric], bytes=size, latency_ms=latency)

    progress.start("scoring both", 2 * len(samples.held_out))
    lite = lite_predictor(content, resize_for(card.spec.task, card.spec.image_size))
    return {
        "saved_model": measure(model, sum(info.size for info in storage.list_files(model)), load_predictor(model)),
        "tflite": measure(target, len(content), lite),
    }


def _latency_ms(predictor: "Predictor", examples: list[Example]) -> float:
    seconds = []
    for example in examples:
        picture, started = for_tensorflow(read_source(example.source)), time.perf_counter()
        predictor([picture])
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 1)
