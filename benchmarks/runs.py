"""Shardline's own runs. Those that several cases need are made once."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.data import WORK
from benchmarks.measure import SHARDLINE, Finished, shardline
from benchmarks.schedules import Trial, steadied
from benchmarks.shared_split import measured, require_same_split, shared_set
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.choice import possible_choices
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records, TrainerManifest, TrainingPoint

ROOTS = WORK / "roots"
BASELINE_MODEL = "resnet18"  # the network that Model Garden and Keras train
DATA_STAGES = ("example_gen", "transform")
# None of these rates is a recipe's own, so no trial is the default run again.
OTHER_LEARNING_RATE = 0.005
LEARNING_RATES = (0.002, 0.004, 0.008, 0.016)
BATCH_SIZES = (8, 16)


def empty_root(name: str) -> Path:
    shutil.rmtree(ROOTS / name, ignore_errors=True)
    return ROOTS / name


def run_data_stages(data: Path, root: Path, side: int | None) -> dict[str, Finished]:
    settings: dict[str, object] = {"model__name": BASELINE_MODEL}
    if side:
        settings["model__image_size"] = side
    return {stage: shardline("stage", stage, data, "--root", root, **settings) for stage in DATA_STAGES}


class Prepared(NamedTuple):
    path: str  # of Transform's artifact
    seconds: float  # to check the data and write the records

    @property
    def train_images(self) -> int:
        return Records.read(f"{self.path}/manifest.json").splits["train"].images


@cache
def records(data: Path, side: int | None) -> Prepared:
    """Without a `side`, Shardline chooses the image size."""
    stages = run_data_stages(data, empty_root(f"records-{data.name}-{side}"), side)
    return Prepared(stages["transform"].output["path"], sum(stage.seconds for stage in stages.values()))


@cache
def fetch_weights() -> None:
    """So that no run's time includes a download."""
    for name in possible_choices(None):
        find_weights(ModelSettings(name=name), Progress())


def first_run(data: Path, root_name: str, **settings: object) -> Finished:
    """A whole run in an empty root."""
    fetch_weights()
    run = shardline("run", data, "--root", empty_root(root_name), **settings)
    require_same_split(data, run)
    return run


def as_trial(run: Finished, schedule: float | None = None) -> Trial:
    return Trial(schedule, run.seconds, measured(run.output["metrics"]["eval"]))


@cache
def default_run(name: str) -> Finished:
    run = first_run(shared_set(name), f"default-{name}")
    print(f"  Shardline's default run on {name}: {run.seconds:.1f} s", flush=True)
    return run


@cache
def default_trial(name: str) -> Trial:
    return steadied(as_trial(default_run(name)), lambda: as_trial(first_run(shared_set(name), "trial")))


def copy_of_default_root(name: str) -> Path:
    """The root as the default run left it, for a case that would change it."""
    default_run(name)
    return copy_of_root(ROOTS / f"default-{name}")


def copy_of_root(root: Path) -> Path:
    return shutil.copytree(root, empty_root("copy"), symlinks=True)


def run_sweep(data: Path, root: Path, **settings: object) -> Finished:
    tries = [
        f"--try=train.learning_rate={','.join(map(str, LEARNING_RATES))}",
        f"--try=train.batch_size={','.join(map(str, BATCH_SIZES))}",
    ]
    swept = shardline("sweep", data, "--root", root, *tries, **settings)
    if failed := [trial for trial in swept.output["trials"] if trial["score"] is None]:
        raise SystemExit(f"A trial of the sweep failed: {failed[0]}")
    return swept


@contextmanager
def running_server(model: str) -> Iterator[tuple[psutil.Process, int]]:
    """The process and its port."""
    command = [SHARDLINE, "serve", model, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            announcement = next(line for line in process.stderr if line.startswith("Serving"))
            yield psutil.Process(process.pid), int(announcement.rpartition(":")[2])
        finally:
            process.terminate()


def history_of(run: Finished) -> list[TrainingPoint]:
    return TrainerManifest.read(f"{run.output['stages']['trainer']['path']}/manifest.json").history


def training_speed(run: Finished) -> dict[str, float]:
    """Rate and input wait of the training steps, without the first interval, which traces the graph."""
    history = history_of(run)
    points = history[1:] or history
    seconds = sum(1 / point.images_per_second for point in points)
    seconds_waiting = sum(point.input_wait / point.images_per_second for point in points)
    return {"images_per_s": len(points) / seconds, "input_wait": seconds_waiting / seconds}
