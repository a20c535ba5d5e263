"""Export a model for ONNX Runtime, OpenVINO or LiteRT, and measure the export beside the SavedModel."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from rich.console import Console

from shardline.core import storage
from shardline.core.console import Shown, nearby
from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.originals import read_verified
from shardline.core.data.tfrecord import parse_example, read_records
from shardline.core.errors import bad_input
from shardline.core.images import decode_pixels
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import counted, figure, printable
from shardline.dataset.records.tile_shards import TileEncoder, by_original
from shardline.dataset.records.tiles import cut_tiles
from shardline.evaluation.unseen import unseen_splits
from shardline.inference.examples import predict_examples
from shardline.inference.runtimes import open_runtime
from shardline.inference.runtimes.onnx import OnnxRuntime
from shardline.inference.runtimes.openvino import OpenVinoRuntime, weights_beside
from shardline.inference.runtimes.runtime import Runtime
from shardline.models.card import ModelCard, find_saved_model, locate_model, read_card
from shardline.models.lineage import seen_among, trained_on
from shardline.models.spec import NetworkSpec
from shardline.store.manifests import MANIFEST, Examples, Records
from shardline.store.root import Root, root_around
from shardline.tasks import TASKS
from shardline.tasks.scores import Figures
from shardline.tools.model.evaluate import read_for_model, splits_to_score

CALIBRATION_IMAGES = 100
LATENCY_IMAGES = 20
TITLE_WIDTH = 17

Written = tuple[Runtime, int]  # an export, ready to run, and its size in bytes
Write = Callable[[ModelCard, str], Written]  # a converted model, with this card and to this location


@dataclass(frozen=True)
class Samples:
    """The images that an export needs."""

    labels: LabelMap
    scored: list[Example]
    calibration: list[bytes]  # encoded training images, for int8
    held_out: bool = True  # false where the model has trained on every image that could be scored


class Measured(BaseModel):
    """How good, how large and how fast one form of the model is."""

    path: str
    score: float | None
    figures: Figures  # that score, and the others that are shown beside it
    bytes: int
    latency_ms: float  # the median, from one encoded image to its prediction


class ExportResult(Shown):
    """The score, size and latency of the `saved_model` and of the `exported` file."""

    metric: str
    quantize: str | None
    images: int
    held_out: bool
    saved_model: Measured
    exported: Measured = Field(exclude=True)  # in JSON it has its format's name
    format: str = Field(exclude=True)

    def _json(self) -> dict[str, Any]:
        return self.model_dump() | {self.format: self.exported.model_dump()}

    def show(self, out: Console) -> None:
        metrics = "".join(f"{name:>9}" for name in self.saved_model.figures)
        images = counted(self.images, "held-out image" if self.held_out else "training image")
        out.print(f"{'':<{TITLE_WIDTH}}{metrics}{'size':>11}{'latency':>11}   on {images}", style="bold")
        exported = f"{FORMATS[self.format].title} {self.quantize or 'float32'}"
        for title, measured in (("SavedModel", self.saved_model), (exported, self.exported)):
            scores = "".join(f"{figure(value):>9}" for value in measured.figures.values())
            out.print(f"{title:<{TITLE_WIDTH}}{scores}{measured.bytes / 1e6:>8.1f} MB{measured.latency_ms:>8.1f} ms")
        file = nearby(self.exported.path)
        beside = {
            "tflite": f"; its labels and thresholds are in {file}.json",
            "openvino": f"; its weights are in {weights_beside(file)}",
        }
        out.print(printable(f"Wrote {file}{beside.get(self.format, '')}"))


def export_model(
    model: str, format_name: str, quantize: str | None, target: str, data: str | None, progress: Progress
) -> ExportResult:
    """Without `data`, the images come from the root that holds the model."""
    folder = find_saved_model(model)
    card = read_card(folder)
    samples = samples_from_data(data, folder, card, progress) if data else samples_from_root(locate_model(model), card)
    progress.start("converting", 0)
    # Opened first, since the first import of TensorFlow decides its kernels. Converting would choose those for batches.
    saved_model = open_runtime(folder)
    write = FORMATS[format_name].convert(folder, quantize, samples.calibration)
    exported, size = write(card, target)
    progress.start("scoring both", 2 * len(samples.scored))
    before, after = (predict_examples(runtime, samples.scored, progress) for runtime in (saved_model, exported))
    if quantize and card.unfamiliar_above:  # rounding makes every image look a little new
        raised = card.unfamiliar_above + _rise_in_novelty(before, after)
        exported, size = write(card.model_copy(update={"unfamiliar_above": raised}), target)
    saved_model_size = sum(file.size for file in storage.list_files(folder))
    return ExportResult(
        metric=TASKS[card.spec.task].metric,
        quantize=quantize,
        images=len(samples.scored),
        held_out=samples.held_out,
        saved_model=_measure(saved_model, saved_model_size, samples, before),
        exported=_measure(exported, size, samples, after),
        format=format_name,
    )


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

    held_out = unseen_splits(examples.load(root), model)[0]["eval"]
    first_file = held_out[0].source.location
    if not storage.is_file(first_file):
        raise bad_input(first_file, "the eval images have moved", fix)
    calibration = list(islice(_training_images(records, root), CALIBRATION_IMAGES))
    return Samples(examples.labels, held_out, calibration)


def _training_images(records: Records, root: Root) -> Iterator[bytes]:
    for shard in records.splits["train"].shards:
        records.require_intact(root, shard)
        with storage.open_read(records.path(root, shard)) as file:
            for record in read_records(file):
                yield parse_example(record)["image/encoded"][0]


def samples_from_data(data: str, model: str, card: ModelCard, progress: Progress) -> Samples:
    """Samples from labelled data, for a model that is outside its root."""
    dataset = read_for_model(data, DataSettings(), card, progress)
    to_score = next(iter(splits_to_score(dataset).values()))
    seen = seen_among(to_score, trained_on(model))
    held_out = [example for example in to_score if example.md5 not in seen]
    train = dataset.split("train") or [example for example in to_score if example.md5 in seen] or dataset.examples
    shuffled = sorted(train, key=lambda example: example.md5)
    calibration = _calibration_images(shuffled[:CALIBRATION_IMAGES], card.spec)
    return Samples(dataset.labels, held_out or to_score, calibration, held_out=bool(held_out))


def _calibration_images(examples: list[Example], spec: NetworkSpec) -> list[bytes]:
    """What the network sees of these examples: whole images, or a sample of their tiles."""
    if not spec.tiling:
        return [read_verified(example) for example in examples]
    encoder = TileEncoder(spec.labels, spec.tiling, spec.image_size)
    tiles = cut_tiles(examples, spec.tiling)[:CALIBRATION_IMAGES]
    return [content for group in by_original(tiles) for content, _ in encoder.images(group)]


def _as_tflite(model: str, quantize: str | None, calibration: list[bytes]) -> Write:
    from shardline.inference.exports.lite import convert
    from shardline.inference.runtimes.tflite import LiteRuntime, card_beside

    content = convert(model, quantize, calibration)

    def write(card: ModelCard, target: str) -> Written:
        storage.write_bytes(target, content)
        card.write(card_beside(target))
        return LiteRuntime(target), storage.size(target)

    return write


def _as_onnx(model: str, quantize: str | None, calibration: list[bytes], for_openvino: bool = False) -> Write:
    from shardline.inference.exports.conversion import convert
    from shardline.inference.exports.files import write_onnx, write_openvino
    from shardline.inference.exports.source import published_network

    graph = convert(published_network(model), quantize, calibration, for_openvino)

    def write(card: ModelCard, target: str) -> Written:
        if for_openvino:
            write_openvino(graph, card, target)
            return OpenVinoRuntime(target), storage.size(target) + storage.size(weights_beside(target))
        write_onnx(graph, card, target)
        return OnnxRuntime(target), storage.size(target)

    return write


class ExportFormat(NamedTuple):
    title: str
    suffix: str
    libraries: tuple[str, ...]  # the modules that it needs
    convert: Callable[[str, str | None, list[bytes]], Write]


_FOR_ONNX = ("tf2onnx", "onnx", "onnxruntime")
FORMATS = {
    "onnx": ExportFormat("ONNX", ".onnx", _FOR_ONNX, _as_onnx),
    "openvino": ExportFormat("OpenVINO", ".xml", (*_FOR_ONNX, "openvino"), partial(_as_onnx, for_openvino=True)),
    "tflite": ExportFormat("TFLite", ".tflite", (), _as_tflite),
}


def _rise_in_novelty(before: Sequence[Instances], after: Sequence[Instances]) -> float:
    """One that few images exceed."""
    old, new = ([found.appearance.novelty for found in own if found.appearance] for own in (before, after))
    return max(float(np.quantile(np.subtract(new, old), 0.95, method="higher")), 0)


def _measure(runtime: Runtime, size: int, samples: Samples, predictions: Sequence[Instances]) -> Measured:
    task = TASKS[runtime.card.spec.task]
    scores = task.score(samples.scored, predictions, samples.labels)
    figures = {name: scores.overall[name] for name in task.shown_metrics}
    latency = _latency_ms(runtime, samples.scored[:LATENCY_IMAGES])
    return Measured(path=runtime.location, score=figures[task.metric], figures=figures, bytes=size, latency_ms=latency)


def _latency_ms(runtime: Runtime, examples: list[Example]) -> float:
    seconds = []
    for example in examples:
        encoded = read_verified(example)
        started = time.perf_counter()
        runtime.predict([decode_pixels(encoded, runtime.card.spec.white_level)])
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 1)
