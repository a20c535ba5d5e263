"""Xception on large photos with five augmentations, fed by Shardline, by textbook tf.data and by Keras' generator."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.data import WORK, photos
from benchmarks.environments import peer_python
from benchmarks.gpu.setup import SIZES, TORCH_DEVICE, card, notes_of, run_on_card
from benchmarks.measure import Finished, call
from benchmarks.registry import Result, gpu_case
from benchmarks.runs import OTHER_LEARNING_RATE, ROOTS, copy_of_root, empty_root, training_speed

COLAB_CORES = 2
SETTINGS = {
    "preset": "fast",
    "model__name": "xception",
    "model__weights": "none",
    "model__image_size": SIZES.side,
    "train__backbone": "train",
    "train__batch_size": SIZES.batch_size,
    "train__epochs": SIZES.epochs,
    "train__patience": 0,
    # The baselines' five: these two leave flips, zooms, shifts, turns and contrast.
    "augment__flip": True,
    "augment__colour": 0,
}


@cache
def _data() -> Path:
    """The photos in the folders train and valid. Their names are random."""
    folder = WORK / "splits/xception"
    shutil.rmtree(folder, ignore_errors=True)
    files = photos(SIZES.train_photos + SIZES.eval_photos).glob("*/*.jpg")
    for number, file in enumerate(sorted(files, key=lambda file: file.name)):
        class_folder = folder / ("train" if number < SIZES.train_photos else "valid") / file.parent.name
        class_folder.mkdir(parents=True, exist_ok=True)
        (class_folder / file.name).hardlink_to(file)
    return folder


@contextmanager
def _on_cores(count: int | None) -> Iterator[None]:
    """The processes that start in this context get so many cores, or all."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@cache
def _first_run(cores: int | None) -> Finished:
    data = _data()
    with _on_cores(cores):
        return run_on_card(data, empty_root(f"xception-{cores}"), **SETTINGS)


def _notes(run: Finished) -> dict[str, Any]:
    notes = notes_of(run) | training_speed(run) | {"splits": run.output["splits"]}
    if not (transform := run.output["stages"]["transform"])["reused"]:
        notes["transform_photos_per_s"] = sum(run.output["splits"].values()) / transform["seconds"]
    return notes


@gpu_case(target=1)
def xception_first_run() -> Result:
    return Result(_first_run(None).seconds, 95, "s", _notes(_first_run(None)))


@gpu_case(target=1)
def xception_next_idea() -> Result:
    _first_run(None)
    root = copy_of_root(ROOTS / "xception-None")
    run = run_on_card(_data(), root, train__learning_rate=OTHER_LEARNING_RATE, **SETTINGS)
    return Result(run.seconds, 60, "s", _notes(run))


def _training_rate(run: Finished, baseline: Finished) -> Result:
    notes = _notes(run)
    return Result(notes.pop("images_per_s"), baseline.output["rate"], "images/s", notes)


def _step_arguments() -> list[object]:
    return [SIZES.side, SIZES.batch_size, card()["precision"], SIZES.interval_seconds]


@gpu_case(target=1.4)
def xception_vs_pytorch() -> Result:
    """PyTorch's eager step is given one batch that stays on the card, with no loading and no augmentation."""
    python = peer_python("peers-gpu", empty_root("peer"))
    peer = call("peers.on_gpu.xception_rate", TORCH_DEVICE, *_step_arguments(), python=python)
    return _training_rate(_first_run(None), peer)


def _against_keras(feeder: str, cores: int | None) -> Result:
    train = _data() / "train"
    with _on_cores(cores):
        baseline = call("baselines.keras_input.xception_rate", feeder, train, *_step_arguments())
    return _training_rate(_first_run(cores), baseline)


@gpu_case(target=1)
def xception_vs_tfdata() -> Result:
    return _against_keras("tf.data", None)


@gpu_case(target=1)
def xception_vs_keras() -> Result:
    return _against_keras("generator", None)


@gpu_case(target=5)
def two_cores_vs_tfdata() -> Result:
    return _against_keras("tf.data", COLAB_CORES)


@gpu_case(target=1)
def two_cores_vs_keras() -> Result:
    return _against_keras("generator", COLAB_CORES)
