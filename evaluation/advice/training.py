"""Advice from how training went."""

import math
from dataclasses import dataclass
from typing import Any

from shardline.store.manifests import Advice, TrainerManifest, TrainingPoint

POOR_SCORE = 0.8
FROZEN_PHASE = "heads"
EARLY_SHARE = 0.75  # of the steps: a score that rises after this has not levelled off
LEAST_GAIN = 0.02
LEAST_FALL = 0.04
LEAST_CHANGE_IN_IMAGES = 1.5  # one image that flips is no trend
LEAST_GAP_TO_TRAIN = 0.2
LOSS_HAS_FALLEN = 0.95  # to this share of what it was
LEAST_EVALUATIONS_FOR_A_TREND = 3


@dataclass(frozen=True)
class Training:
    """The evidence that only a run has."""

    model: TrainerManifest
    settings: dict[str, Any]  # that it was trained with
    train_score: float | None  # on a sample of the training images; it is measured only after a poor eval score

    @property
    def evaluations(self) -> list[TrainingPoint]:
        return [point for point in self.model.history if point.score is not None]


def cut_short(trained: Training) -> Advice:
    message = f"{trained.model.cut_short}. For the whole schedule, {_train_longer(trained)}, or set no limit."
    return Advice(kind="cut_short", message=message)


def learned_little(metric: str, score: float, trained: Training | None) -> Advice:
    check = "See whether the labels were read as you meant them: `shardline check DATA --sheet labels.html`."
    if trained is None:
        then = "If they were, these images are unlike those that it knows: add some to its data and run again."
    elif _fits_only_its_training_images(score, trained):
        then = "If they were, compare the eval images with the training images there: it does well only on those."
    else:
        then = f"If they were, {trained.model.steps:,} steps may be too few: {_train_longer(trained)}."
    message = f"An {metric} of {score:.2f} is too low to be of use. {check} {then}"
    return Advice(kind="learned_little", message=message)


def from_the_curves(metric: str, score: float, images: int, trained: Training) -> list[Advice | None]:
    one_image = LEAST_CHANGE_IN_IMAGES / images
    overfitting = _overfitting(metric, score, trained, max(LEAST_FALL, one_image))
    if trained.model.cut_short:  # where its curve ends says nothing about the whole schedule
        return [overfitting]
    improving = _still_improving(metric, trained, max(LEAST_GAIN, one_image))
    frozen = None if improving else _frozen_backbone(metric, score, trained)
    return [improving, overfitting, frozen]


def _still_improving(metric: str, trained: Training, least_gain: float) -> Advice | None:
    early = [point for point in trained.evaluations if point.step <= EARLY_SHARE * trained.model.steps]
    if not early or trained.model.best_step <= early[-1].step:
        return None
    before = max(_score(point) for point in early)
    last = _score(trained.evaluations[-1])
    if last - before < least_gain:
        return None
    rise = f"from {before:.2f} to {last:.2f} after step {early[-1].step:,} of {trained.model.steps:,}"
    message = f"The eval {metric} was still rising, {rise}. Train for longer: {_train_longer(trained)}."
    return Advice(kind="still_improving", message=message)


def _overfitting(metric: str, score: float, trained: Training, least_fall: float) -> Advice | None:
    if not trained.evaluations:
        return None
    peak = max(trained.evaluations, key=_score)
    last = trained.evaluations[-1]
    if _fits_only_its_training_images(score, trained):
        evidence = f"The {metric} is {trained.train_score:.2f} on training images, but {score:.2f} on eval images"
    elif _score(peak) - _score(last) >= least_fall and last.loss < LOSS_HAS_FALLEN * peak.loss:
        fall = f"from {_score(peak):.2f} at step {peak.step:,} to {_score(last):.2f}"
        evidence = f"The eval {metric} fell {fall} while the training loss kept falling"
    else:
        return None
    fix = "More varied training images help most. Otherwise raise `augment.zoom` and `augment.colour`"
    message = f"{evidence}, so the model is learning its images by heart. {fix}, or lower `train.epochs`."
    return Advice(kind="overfitting", message=message)


def _frozen_backbone(metric: str, score: float, trained: Training) -> Advice | None:
    stayed_frozen = all(point.phase == FROZEN_PHASE for point in trained.model.history)
    if score >= POOR_SCORE or not stayed_frozen or len(trained.evaluations) < LEAST_EVALUATIONS_FOR_A_TREND:
        return None
    fix = "`--preset accurate`"
    if trained.settings["train"].get("backbone") == "frozen":  # this overrules the preset
        fix = "`--preset accurate --set train.backbone=auto`"
    evidence = f"On a frozen backbone the eval {metric} levelled off at {score:.2f}"
    message = f"{evidence}. If the labels are right, the backbone has to learn too: use {fix}."
    return Advice(kind="frozen_backbone", message=message)


def _fits_only_its_training_images(score: float, trained: Training) -> bool:
    return trained.train_score is not None and trained.train_score - score >= LEAST_GAP_TO_TRAIN


def _train_longer(trained: Training) -> str:
    """The whole schedule if it was cut short. Otherwise twice as long, by the settings that limited this run."""
    train = trained.settings["train"]
    if trained.model.cut_short:
        minutes = math.ceil(train["max_minutes"] * trained.model.planned_steps / trained.model.steps)
        return f"use `--set train.max_minutes={minutes}`"
    limits = [name for name in ("steps", "epochs", "max_minutes") if train.get(name)]
    if not limits:
        return f"raise `train.epochs`, or use `--set train.steps={2 * trained.model.steps}`"
    assignments = " ".join(f"--set train.{name}={2 * train[name]:.10g}" for name in limits)
    return f"use `{assignments}`"


def _score(point: TrainingPoint) -> float:
    return point.score or 0
