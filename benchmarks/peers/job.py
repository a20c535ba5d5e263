"""What every peer is given, and how it fits its schedule into a time."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

WARMUP_SHARE = 0.08


@dataclass(frozen=True)
class Job:
    """A peer trains, saves its model, and gives its predictions on the eval split, by path below `data`.

    A prediction has `labels` and `scores`. A detector's also has `boxes`: xmin, ymin, xmax, ymax in 0–1.
    """

    data: Path  # as `shardline convert` writes it
    weights: Path  # a folder with config.json and model.safetensors
    out: Path
    training_seconds: float
    cores: int
    precision: str

    def autocast(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, enabled=self.precision == "bfloat16")


def train_for(job: Job, batches: Iterable[Any], optimizer: Any, loss_of: Callable[[Any], Any], clip: float) -> None:
    """A warm-up and a cosine decay, which follow the clock."""
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    started = time.monotonic()
    for batch in _for_ever(batches):
        share = (time.monotonic() - started) / job.training_seconds
        factor = min(share / WARMUP_SHARE, 1) * (1 + math.cos(math.pi * min(share, 1))) / 2
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * factor
        with job.autocast():
            loss = loss_of(batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, clip)
        optimizer.step()
        if time.monotonic() - started >= job.training_seconds:
            return


def _for_ever(batches: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from batches
