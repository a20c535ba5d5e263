"""The card, the sizes of the experiments, and a run on the card."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.measure import Finished, call, shardline
from benchmarks.runs import BASELINE_MODEL, fetch_weights
from benchmarks.shared_split import measured
from shardline.training.devices.gpu import gpu_memories

IS_TOY = bool(os.environ.get("SHARDLINE_BENCH_TOY"))  # only to see that the cases run, on any machine
ACCELERATOR = "cpu" if IS_TOY else "gpu"
TORCH_DEVICE = "cpu" if IS_TOY else "cuda"


@dataclass(frozen=True)
class Sizes:
    settings: dict[str, object] = field(default_factory=dict)  # of the runs on public data
    seeds: tuple[int, ...] = (0, 1)
    yolo_options: dict[str, object] = field(default_factory=dict)
    # The Xception experiment.
    train_photos: int = 4923
    eval_photos: int = 500
    side: int = 331
    batch_size: int = 64
    epochs: int = 10
    interval_seconds: float = 8  # over which a baseline's rate is taken


TOY_SIZES = Sizes(
    settings={"model__name": BASELINE_MODEL, "model__image_size": 64, "train__steps": 4},
    seeds=(0,),
    yolo_options={"epochs": 1, "imgsz": 64, "workers": 0},
    train_photos=16,
    eval_photos=8,
    side=72,
    batch_size=2,
    epochs=1,
    interval_seconds=0.1,
)
SIZES = TOY_SIZES if IS_TOY else Sizes()


@cache
def card() -> dict[str, str]:
    """Another process looks, so that this one takes none of the card's memory."""
    if not IS_TOY and not gpu_memories():
        fix = "SHARDLINE_BENCH_TOY=1 tries them at a toy size without one."
        raise SystemExit(f"These benchmarks need an NVIDIA card, and `nvidia-smi` lists none here. {fix}")
    return dict(call("product.hardware", ACCELERATOR).output)


def run_on_card(data: Path, root: Path, **settings: object) -> Finished:
    fetch_weights()
    return shardline("run", data, "--root", root, train__accelerator=ACCELERATOR, **settings)


def notes_of(run: Finished) -> dict[str, Any]:
    seconds = {name: stage["seconds"] for name, stage in run.output["stages"].items()}
    return {"scores": measured(run.output["metrics"]["eval"]), "stage_s": seconds}
