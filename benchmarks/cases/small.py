"""The int8 file of the preset `small`: its size, and its speed on 720p video."""

import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.cases.exports import FOLDER, STREAMING, rates_in_turns, write_clip
from benchmarks.environments import peer_python
from benchmarks.measure import shardline
from benchmarks.registry import Result, case
from benchmarks.runs import copy_of_default_root, default_run, empty_root
from benchmarks.shared_split import shared_set
from shardline.inference.runtimes import open_runtime

DATA = "bccd"
MOST_MB = 6
YOLO_STREAMING = "baselines.yolo_video.frames_per_second"


@cache
def _export() -> dict[str, Any]:
    """The default model is the teacher. The gate may refuse its student, which is measured all the same."""
    run = shardline("run", shared_set(DATA), "--root", copy_of_default_root(DATA), "--preset=small")
    FOLDER.mkdir(parents=True, exist_ok=True)
    return dict(shardline("export", run.output["model"], "--quantize=int8", "--out", FOLDER / "small.onnx").output)


def _yolo_like(model: str) -> Path:
    """With that model's input size and number of classes."""
    spec = open_runtime(model).card.spec
    file = FOLDER / "yolo11n.onnx"
    arguments = map(str, [file, *spec.image_size, len(spec.labels)])
    command = [*peer_python("peers", empty_root("peer")), "-m", "benchmarks.peers.yolo_onnx", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return file


@cache
def _rates() -> dict[str, float]:
    clip = write_clip()
    small = _export()["onnx"]["path"]
    yolo = _yolo_like(small)
    calls = {
        "small": (STREAMING, small, clip),
        "YOLO11n": (YOLO_STREAMING, yolo, clip, False),
        "YOLO11n, spinning": (YOLO_STREAMING, yolo, clip, True),
        "default SavedModel": (STREAMING, default_run(DATA).output["model"], clip),
    }
    return rates_in_turns(calls)


@case(target=1)
def small_size() -> Result:
    export = _export()
    scores = {form: export[form]["figures"] for form in ("saved_model", "onnx")}
    return Result(export["onnx"]["bytes"] / 1e6, MOST_MB, "MB", scores)


@case(target=2)
def small_video_against_yolo() -> Result:
    """YOLO11n has random weights and finds nothing, which spares it all suppression."""
    rates = _rates()
    return Result(rates["small"], max(rates["YOLO11n"], rates["YOLO11n, spinning"]), "images/s", rates)


@case(target=10)
def small_video_against_default() -> Result:
    rates = _rates()
    return Result(rates["small"], rates["default SavedModel"], "images/s")
