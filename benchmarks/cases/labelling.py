"""How many more labels a model needs when `suggest` picks them, against random picks."""

from typing import Any

import numpy as np

from benchmarks.data import public_set
from benchmarks.measure import call
from benchmarks.registry import Result, case
from benchmarks.runs import empty_root

COMMON = {"preset": "fast", "augment.flip": True}


def tenths_to_reach(goal: float, scores: list[float]) -> float | None:
    """Where the curve first does, between its rounds. None if it never does."""
    for added, score in enumerate(scores):
        if score >= goal:
            return added - (score - goal) / (score - scores[added - 1]) if added else 0
    return None


def _against_random(name: str, settings: dict[str, Any], seeds: tuple[int, ...] = (0, 1, 2)) -> Result:
    """The goal is the score with three random tenths more, in the mean over the seeds."""
    curves = call("active_learning.curves", public_set(name), empty_root("labelling"), COMMON | settings, seeds).output
    means = {method: np.mean(rows, axis=0).round(4).tolist() for method, rows in curves.items()}
    spreads = {f"{method}_deviation": np.std(rows, axis=0, ddof=1).round(4).tolist() for method, rows in curves.items()}
    rounds = len(means["random"]) - 1
    goal = means["random"][-1]
    needed = tenths_to_reach(goal, means["suggest"])
    miss = "" if needed else f"{means['suggest'][-1]:.3f} after {means['suggest'][0]:.3f}, and random picks {goal:.3f}"
    return Result(needed or rounds, rounds, "tenths", means | spreads, miss=miss)


@case(target=1.5)
def suggest_classification() -> Result:
    return _against_random("trashnet", {"model.name": "dinov2-small", "model.image_size": 154})


@case(target=1.5)
def suggest_detection() -> Result:
    """The way of picking was chosen on this data with the first three seeds."""
    return _against_random("bccd", {"model.name": "dense-resnet18", "model.image_size": "256x320"}, seeds=(3, 4, 5))


@case(target=1.5)
def suggest_crowded() -> Result:
    """Mosaics are the only augmentation, so that each image takes one pass of the backbone."""
    plain = {f"augment.{name}": 0 for name in ("zoom", "shift", "rotation", "contrast", "colour")}
    model = {"model.name": "dense-resnet18", "model.image_size": "320x256", "augment.flip": False}
    return _against_random("aquarium", model | plain)
