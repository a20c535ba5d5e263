"""The cases. Each returns Shardline's figure and the baseline's."""

import math
import shutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.data import WORK, photos, voc_folder
from benchmarks.measure import REPEATS, Finished, call, median_seconds, shardline
from shardline.core.parallel.resources import usable_cores
from shardline.store.manifests import Model, Records
from shardline.vision.images import JPEG_QUALITY

INPUT_PHOTOS = 800
INPUT_SIDE = 331
INPUT_BATCH = 64

CLASSIFIER_PHOTOS = 1600
CLASSIFIER_SIDE = 128
CLASSIFIER_BATCH = 32
CLASSIFIER_EPOCHS = 10
TRAIN_SHARE = 0.8

TRANSFORM_PHOTOS = 5000
TIGHT_BUDGET_MB = 100

TARGET_AP50 = 0.85
SCHEDULES = (25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200)  # in steps
SHORT_RUN_SECONDS = 90  # a shorter run is repeated

GROWTH_COUNTS = (5000, 50_000)
GROWTH_SIZE = (192, 144)
MODEL = "resnet18"  # the network that the baselines train
DATA_STAGES = ("example_gen", "transform")


@dataclass(frozen=True)
class Result:
    ours: float
    baseline: float
    unit: str
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        """Above 1, Shardline is ahead."""
        if self.unit == "images/s":
            return self.ours / self.baseline
        return self.baseline / self.ours


class Case(NamedTuple):
    measure: Callable[[], Result]
    target: float  # the ratio that Shardline should reach


CASES: dict[str, Case] = {}


def case(target: float) -> Callable[[Callable[[], Result]], None]:
    """Add the decorated function to CASES, under its own name."""

    def register(measure: Callable[[], Result]) -> None:
        CASES[measure.__name__] = Case(measure, target)

    return register


def _empty_root(name: str) -> Path:
    root = WORK / "roots" / name
    shutil.rmtree(root, ignore_errors=True)
    return root


def _run_data_stages(data: Path, root: Path, side: int | None) -> dict[str, Finished]:
    settings = {"model__image_size": side} if side else {}
    return {stage: shardline("stage", stage, data, "--root", root, **settings) for stage in DATA_STAGES}


class _Prepared(NamedTuple):
    path: str  # of Transform's artifact
    seconds: float  # to check the data and write the records


@cache
def _records(data: Path, side: int | None) -> _Prepared:
    """Without a `side`, Shardline chooses the image size."""
    stages = _run_data_stages(data, _empty_root(f"{data.name}-{side}"), side)
    return _Prepared(stages["transform"].output["path"], sum(stage.seconds for stage in stages.values()))


def _voc_records() -> str:
    return _records(voc_folder(), None).path


def _train_images(records: str) -> int:
    return Records.read(f"{records}/manifest.json").splits["train"].images


@cache
def _our_input(data: Path, side: int, batch: int, cached: bool = True) -> dict[str, float]:
    records = _records(data, side)
    settings = {"train.batch_size": batch}
    if not cached:
        settings["train.memory_budget_mb"] = 0
    measured = call("product.input_rate", records.path, settings).output
    return measured | {"preparation": records.seconds, "images": _train_images(records.path)}


def _input_result(ours: dict[str, float], baseline: dict[str, float], warms_up: bool = False) -> Result:
    """Compare two input rates. `warms_up` says that the baseline's first epoch differs from its later ones."""
    our_epoch = ours["images"] / ours["rate"]
    baseline_epoch = ours["images"] / baseline["rate"]
    baseline_first_epoch = baseline["first_epoch"] if warms_up else baseline_epoch

    paid_off_at_epoch = None
    if our_epoch < baseline_epoch:
        behind_after_first_epoch = ours["preparation"] + ours["first_epoch"] - baseline_first_epoch
        epochs_to_catch_up = math.ceil(behind_after_first_epoch / (baseline_epoch - our_epoch))
        paid_off_at_epoch = 1 + max(epochs_to_catch_up, 0)
    notes = {
        "check_and_transform_s": ours["preparation"],
        "first_epoch_s": ours["first_epoch"],
        "baseline_first_epoch_s": baseline_first_epoch,
        "paid_off_at_epoch": paid_off_at_epoch,
    }
    return Result(ours["rate"], baseline["rate"], "images/s", notes)


@case(target=35)
def input_vs_keras() -> Result:
    data = photos(INPUT_PHOTOS)
    baseline = call("baselines.keras_input.generator_rate", data, INPUT_SIDE, INPUT_BATCH).output
    return _input_result(_our_input(data, INPUT_SIDE, INPUT_BATCH), baseline)


def _against_tfdata(cached: bool) -> Result:
    data = photos(INPUT_PHOTOS)
    ours = _our_input(data, INPUT_SIDE, INPUT_BATCH, cached)
    baseline = call("baselines.keras_input.tfdata_rate", data, INPUT_SIDE, INPUT_BATCH, ours["images"], cached).output
    return _input_result(ours, baseline, warms_up=True)


@case(target=18)
def input_vs_tfdata() -> Result:
    return _against_tfdata(cached=True)


@case(target=10)
def input_uncached() -> Result:
    return _against_tfdata(cached=False)


@case(target=10)
def input_detection() -> Result:
    """Shardline matches anchors in its step and not in its loader, so train_step is the case that counts that work."""
    side = 320
    baseline = call("baselines.garden.loader_rate", voc_folder(), _records(voc_folder(), side).path).output
    return _input_result(_our_input(voc_folder(), side, batch=8), baseline, warms_up=True)


def _our_step(records: str, **train_settings: Any) -> dict[str, float]:
    settings = {"train": {"backbone": "train", **train_settings}}
    return call("product.step_rate", records, settings).output


@case(target=1.05)
def train_step() -> Result:
    records = _voc_records()
    ours = _our_step(records)
    baseline = call("baselines.garden.step_rate", voc_folder(), records).output
    notes = {"of_step_without_input": ours["rate"] / ours["without_input"]}
    return Result(ours["rate"], baseline["rate"], "images/s", notes)


class _Trial(NamedTuple):
    """One whole run of a detector."""

    steps: int
    seconds: float
    ap50: float  # on the test split


def _shortest_trial(system: str, run_trial: Callable[[int], _Trial], first_steps: int) -> _Trial:
    """The shortest of SCHEDULES that reaches TARGET_AP50. Try a shorter one after a success, and else a longer one."""
    trials: dict[int, _Trial] = {}
    index = SCHEDULES.index(first_steps)
    while 0 <= index < len(SCHEDULES) and index not in trials:
        trial = run_trial(SCHEDULES[index])
        trials[index] = trial
        print(f"  {system}, {trial.steps} steps: test AP50 {trial.ap50:.3f} in {trial.seconds:.1f} s", flush=True)
        index += -1 if trial.ap50 >= TARGET_AP50 else 1

    passed = [trial for trial in trials.values() if trial.ap50 >= TARGET_AP50]
    if not passed:
        raise SystemExit(f"{system} did not reach a test AP50 of {TARGET_AP50} in {SCHEDULES[-1]} steps.")
    shortest = min(passed, key=lambda trial: trial.steps)
    seconds = [shortest.seconds]
    if shortest.seconds < SHORT_RUN_SECONDS:
        seconds.extend(run_trial(shortest.steps).seconds for _ in range(REPEATS - 1))
    return shortest._replace(seconds=statistics.median(seconds))


@cache
def _our_shortest_trial() -> _Trial:
    def run_trial(steps: int) -> _Trial:
        run = shardline("run", voc_folder(), "--root", _empty_root("detector"), train__steps=steps, model__name=MODEL)
        return _Trial(steps, run.seconds, run.output["metrics"]["test"]["AP50"])

    return _shortest_trial("Shardline", run_trial, first_steps=75)


def _garden_trial(steps: int, frozen: bool) -> _Trial:
    run = call("baselines.garden.train_and_score", voc_folder(), _voc_records(), steps, frozen)
    return _Trial(steps, run.seconds, run.output)


def _time_to_accuracy(frozen: bool, first_steps: int) -> Result:
    ours = _our_shortest_trial()
    baseline = _shortest_trial("Model Garden", lambda steps: _garden_trial(steps, frozen), first_steps)
    notes = {"steps": ours.steps, "AP50": ours.ap50, "baseline_steps": baseline.steps, "baseline_AP50": baseline.ap50}
    return Result(ours.seconds, baseline.seconds, "s", notes)


@case(target=5)
def time_to_accuracy() -> Result:
    return _time_to_accuracy(frozen=False, first_steps=200)


@case(target=2)
def time_to_accuracy_frozen() -> Result:
    return _time_to_accuracy(frozen=True, first_steps=75)


def _trained_model(run: Finished) -> Model:
    artifact = run.output["stages"]["trainer"]["path"]
    return Model.read(f"{artifact}/manifest.json")


def _training_speed(run: Finished) -> dict[str, float]:
    """Rate and input wait of the training steps, without the first interval, which traces the graph."""
    points = _trained_model(run).history[1:]
    seconds = sum(1 / point.images_per_second for point in points)
    seconds_waiting = sum(point.input_wait / point.images_per_second for point in points)
    return {"images_per_s": len(points) / seconds, "input_wait": seconds_waiting / seconds}


@case(target=1.3)
def train_classifier() -> Result:
    data = photos(CLASSIFIER_PHOTOS)
    records = _records(data, CLASSIFIER_SIDE).path
    steps = round(CLASSIFIER_EPOCHS * TRAIN_SHARE * CLASSIFIER_PHOTOS / CLASSIFIER_BATCH)
    settings = {
        "model__image_size": CLASSIFIER_SIDE,
        "train__steps": steps,
        "train__backbone": "train",
        "train__batch_size": CLASSIFIER_BATCH,
        "train__patience": 0,
    }
    ours = shardline("run", data, "--root", _empty_root("classifier"), model__name=MODEL, **settings)
    baseline = call("baselines.keras_input.fit", data, CLASSIFIER_SIDE, CLASSIFIER_BATCH, steps)
    step = _our_step(records, batch_size=CLASSIFIER_BATCH)
    notes = {
        "accuracy": ours.output["metrics"]["eval"]["accuracy"],
        "baseline_accuracy": baseline.output["accuracy"],
        "input_wait": _training_speed(ours)["input_wait"],
        "of_step_without_input": step["rate"] / step["without_input"],
    }
    return Result(ours.seconds, baseline.seconds, "s", notes)


@case(target=0.8)
def transform() -> Result:
    data = photos(TRANSFORM_PHOTOS)
    root = _empty_root("transform")
    example_gen = shardline("stage", "example_gen", data, "--root", root)

    def run_ours() -> Finished:
        for folder in ("transform", "cache/resized"):
            shutil.rmtree(root / folder, ignore_errors=True)
        return shardline("stage", "transform", data, "--root", root, model__image_size=INPUT_SIDE)

    def run_baseline() -> Finished:
        return call("baselines.pillow_pool.resize_all", data, INPUT_SIDE, JPEG_QUALITY, usable_cores())

    baseline = median_seconds(run_baseline)
    ours = median_seconds(run_ours)
    return Result(ours, baseline, "s", {"example_gen_s": example_gen.seconds})


@cache
def _default_run() -> tuple[Finished, Path]:
    """A run with default settings, and its root."""
    root = _empty_root("default")
    return shardline("run", voc_folder(), "--root", root, model__name=MODEL), root


@case(target=20)
def rerun() -> Result:
    """The same command a second time, against the first."""
    first, root = _default_run()
    notes = {"test_AP50": first.output["metrics"]["test"]["AP50"]} | _training_speed(first)
    seconds = median_seconds(lambda: shardline("run", voc_folder(), "--root", root, model__name=MODEL))
    return Result(seconds, first.seconds, "s", notes)


@case(target=1)
def default_run_vs_frozen() -> Result:
    """The default schedule, where cached features are read many times, against as many steps of the baseline."""
    ours, _ = _default_run()
    steps = _trained_model(ours).history[-1].step
    baseline = _garden_trial(steps, frozen=True)
    notes = {"steps": steps, "AP50": ours.output["metrics"]["test"]["AP50"], "baseline_AP50": baseline.ap50}
    return Result(ours.seconds, baseline.seconds, "s", notes)


@cache
def _growth_run(count: int) -> dict[str, Finished]:
    data = photos(count, GROWTH_SIZE, boxes=True)
    return _run_data_stages(data, _empty_root(f"growth-{count}"), side=128)


def _growth_of(quantity: Callable[[Finished], float], allowed: float) -> Result:
    """The factor by which a quantity grows from the small set to the large one, in the stage where it grows most."""
    small_and_large = {}
    for stage in DATA_STAGES:
        small_and_large[stage] = [round(quantity(_growth_run(count)[stage]), 1) for count in GROWTH_COUNTS]
    factor = max(large / small for small, large in small_and_large.values())
    return Result(factor, allowed, "×", small_and_large)


@case(target=1)
def growth_time() -> Result:
    return _growth_of(lambda run: run.seconds, allowed=11)


@case(target=1)
def growth_memory() -> Result:
    return _growth_of(lambda run: run.peak_mb, allowed=1.5)


@case(target=1)
def memory_budget() -> Result:
    """Peak memory of the Trainer's input with a budget far below the data's size, and with the default one."""
    records = _records(photos(TRANSFORM_PHOTOS), INPUT_SIDE).path
    settings = {"train.batch_size": INPUT_BATCH}
    tight = call("product.input_rate", records, settings | {"train.memory_budget_mb": TIGHT_BUDGET_MB})
    default = call("product.input_rate", records, settings)
    notes = {
        "budget_mb": TIGHT_BUDGET_MB,
        "decoded_mb": _train_images(records) * INPUT_SIDE * INPUT_SIDE * 3 / 1e6,
        "images_per_s": tight.output["rate"],
    }
    return Result(tight.peak_mb, default.peak_mb, "MB", notes)
