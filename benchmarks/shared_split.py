"""One split and one scorer for every side."""

import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import WORK, public_set
from benchmarks.measure import Finished, shardline
from shardline.core.data.dataset import Dataset
from shardline.core.data.instances import Instances
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.reading import read_dataset
from shardline.tasks import TASKS

LAYOUTS = {"bccd": "yolo", "raccoon": "yolo", "trashnet": "folders"}  # which the release and the peers read too
YXYX_FROM_XYXY = [1, 0, 3, 2]


@cache
def with_split_folders(data: Path, layout: str) -> Path:
    """A copy with the folders train, valid and perhaps test, which every side takes as the data's own split."""
    folder = WORK / "splits" / data.name
    shutil.rmtree(folder, ignore_errors=True)
    shardline("convert", data, "--to", layout, "--out", folder)
    return folder


def shared_set(name: str) -> Path:
    return with_split_folders(public_set(name), LAYOUTS[name])


@cache
def read(data: Path) -> Dataset:
    return read_dataset(str(data), DataSettings(), progress=Progress())


def require_same_split(data: Path, run: Finished) -> None:
    """Stop the case if a run has divided the data in a way of its own."""
    expected = read(data).summary().splits
    if run.output["splits"] != expected:
        raise SystemExit(f"A run split {data} as {run.output['splits']}, and not as {expected}.")


def score_predictions(data: Path, by_image: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """Score a peer's predictions on the eval split, as Shardline's Evaluator scores its own."""
    dataset = read(data)
    class_ids = {name: class_id for class_id, name in dataset.labels.items()}
    examples = dataset.split("eval")
    predictions = [_prediction(by_image[example.name], class_ids) for example in examples]
    return measured(TASKS[dataset.task].score(examples, predictions, dataset.labels).overall)


def measured(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {metric: value for metric, value in figures.items() if value is not None}


def _prediction(found: Mapping[str, Any], class_ids: Mapping[str, int]) -> Instances:
    scores = np.array(found["scores"], float)
    best_first = np.argsort(-scores, kind="stable")
    ids = np.array([class_ids[label] for label in found["labels"]], int)
    if "boxes" not in found:
        return Instances(ids, scores=scores)
    boxes = np.array(found["boxes"], float).reshape(-1, 4)[:, YXYX_FROM_XYXY].clip(0, 1)
    return Instances(ids, boxes, scores)[best_first]
