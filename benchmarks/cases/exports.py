"""How fast and how well exported models answer."""

import statistics
import time
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.data import PHOTO_SIZE, voc_folder
from benchmarks.measure import call, shardline
from benchmarks.registry import Result, case
from benchmarks.runs import ROOTS, default_run
from shardline import load
from shardline.inference.video.writing import write_video

FOLDER = ROOTS / "exports"
FRAMES = 96
FRAME_RATE = 30
FRAMES_PER_SCENE = 12
ROUNDS = 5
STREAMING = "cases.exports.frames_per_second"
EXPORTS = {"model.onnx": None, "model-int8.onnx": "int8", "model.xml": None, "model-int8.xml": "int8"}
ALLOWED_LOSS = {None: 0.005, "int8": 0.02}  # of the SavedModel's eval score, by quantisation


class Export(NamedTuple):
    file: Path
    figures: dict[str, float]  # on the eval split
    saved_model_figures: dict[str, float]


def _default_model(data: str) -> str:
    return str(default_run(data).output["model"])


@cache
def _default_export(data: str, name: str) -> Export:
    options = ["--quantize", EXPORTS[name]] if EXPORTS[name] else []
    FOLDER.mkdir(parents=True, exist_ok=True)
    file = FOLDER / f"{data}-{name}"
    output = shardline("export", _default_model(data), "--out", file, *options).output
    format_name = "onnx" if file.suffix == ".onnx" else "openvino"
    return Export(file, output[format_name]["figures"], output["saved_model"]["figures"])


def write_clip() -> Path:
    """720p, panning across images of the kind that the model knows, so that suppression has its usual work."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    clip = FOLDER / "clip.mp4"
    images = sorted(voc_folder().glob("JPEGImages/*"))
    with write_video(str(clip), Fraction(FRAME_RATE)) as video:
        for frame in range(FRAMES):
            with Image.open(images[frame // FRAMES_PER_SCENE % len(images)]) as image:
                pixels = np.asarray(image.convert("RGB").resize(PHOTO_SIZE))
            video.write(np.roll(pixels, 4 * frame, axis=1), frame / FRAME_RATE)
    return clip


def frames_per_second(model: str, clip: str) -> float:
    """Decoding is included. Loading the model and its first batch are not."""
    loaded = load(model)
    next(loaded.stream(clip))
    started = time.perf_counter()
    frames = sum(1 for _ in loaded.stream(clip))
    return frames / (time.perf_counter() - started)


def rates_in_turns(calls: Mapping[str, Sequence[Any]]) -> dict[str, float]:
    """The median of each, given as the arguments of `call`. They take turns, since a shared machine's speed drifts."""
    rates: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, arguments in calls.items():
            rates[name].append(call(*arguments).output)
    return {name: statistics.median(own) for name, own in rates.items()}


@case(target=2)
def video_export() -> Result:
    """The fastest export of the default model, and its SavedModel."""
    clip = write_clip()
    files = {name: _default_export("bccd", name).file for name in EXPORTS}
    models = {**files, "SavedModel": _default_model("bccd")}
    rates = rates_in_turns({name: (STREAMING, model, clip) for name, model in models.items()})
    baseline = rates.pop("SavedModel")
    return Result(max(rates.values()), baseline, "images/s", rates)


@case(target=1)
def export_scores() -> Result:
    """The export that comes nearest to losing more than it may, against the least score that it should have."""
    results = []
    notes = {}
    for data in ("bccd", "trashnet"):
        for name, quantize in EXPORTS.items():
            export = _default_export(data, name)
            notes[f"{data} SavedModel"] = export.saved_model_figures
            notes[f"{data} {name}"] = export.figures
            for metric, score in export.figures.items():
                least = export.saved_model_figures[metric] - ALLOWED_LOSS[quantize]
                results.append(Result(score, least, "score", notes))
    return min(results, key=lambda result: result.ratio)
