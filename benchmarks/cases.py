"""The cases. Each returns Shardline's figure and the baseline's."""

import math
import shutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.data import WORK, photos, voc_folder
from benchmarks.measure import REPEATS, Finished, call, median_seconds, shardline
from shardline.core.parallel.resources import usable_cores
from shardline.store.manifests import Model, Records
from shardline.vision.images import JPEG_QUALITY

INPUT_PHOTOS, INPUT_SIDE, INPUT_BATCH = 800, 331, 64
CLASSIFIER_PHOTOS, CLASSIFIER_SIDE, CLASSIFIER_BATCH, EPOCHS = 1600, 128, 32, 10
TRANSFORM_PHOTOS = 5000
TARGET_AP50 = 0.85
SCHEDULES = (25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200)
SHORT_RUN = 90  # seconds; such a run is repeated
GROWTH_COUNTS, GROWTH_SIZE = (5000, 50_000), (192, 144)


@dataclass(frozen=True)
class Result:
    ours: float
    baseline: float
    unit: str
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        """Above 1, Shardline is ahead."""
        return self.ours / self.baseline if self.unit == "images/s" else self.baseline / self.ours


CASES: dict[str, tuple[Callable[[], Result], float]] = {}


def case(target: float) -> Callable[[Callable[[], Result]], None]:
    return lambda measure: CASES.update({measure.__name__: (measure, target)})


def _empty_root(name: str) -> Path:
    shutil.rmtree(root := WORK / "roots" / name, ignore_errors=True)
    return root


@cache
def _records(data: Path, size: int | None) -> tuple[str, float]:
    """Transform's artifact, and the seconds that checking and writing it took."""
    root, settings = _empty_root(f"{data.name}-{size}"), {"model__image_size": size} if size else {}
    stages = [shardline("stage", stage, data, "--root", root, **settings) for stage in ("example_gen", "transform")]
    return stages[1].output["path"], sum(stage.seconds for stage in stages)


def _train_images(records: str) -> int:
    return Records.read(f"{records}/manifest.json").splits["train"].images


@cache
def _our_input(data: Path, side: int, batch: int, cached: bool = True) -> dict[str, float]:
    records, one_off = _records(data, side)
    settings = {"train.batch_size": batch} | ({} if cached else {"train.memory_budget_mb": 0})
    measured = call("product.input_rate", records, settings).output
    return measured | {"one_off": one_off, "images": _train_images(records)}


def _input_result(ours: dict[str, float], baseline: dict[str, float], warms_up: bool = False) -> Result:
    epoch, their_epoch = ours["images"] / ours["rate"], ours["images"] / baseline["rate"]
    their_first = baseline["first_epoch"] if warms_up else their_epoch
    behind = ours["one_off"] + ours["first_epoch"] - their_first
    notes = {
        "check_and_transform_s": ours["one_off"],
        "first_epoch_s": ours["first_epoch"],
        "baseline_first_epoch_s": their_first,
        "paid_off_at_epoch": 1 + max(math.ceil(behind / (their_epoch - epoch)), 0) if their_epoch > epoch else None,
    }
    return Result(ours["rate"], baseline["rate"], "images/s", notes)


@case(35)
def input_vs_keras() -> Result:
    data = photos(INPUT_PHOTOS)
    baseline = call("baselines.keras_input.generator_rate", data, INPUT_SIDE, INPUT_BATCH).output
    return _input_result(_our_input(data, INPUT_SIDE, INPUT_BATCH), baseline)


def _against_tfdata(cached: bool) -> Result:
    data = photos(INPUT_PHOTOS)
    ours = _our_input(data, INPUT_SIDE, INPUT_BATCH, cached)
    baseline = call("baselines.keras_input.tfdata_rate", data, INPUT_SIDE, INPUT_BATCH, ours["images"], cached).output
    return _input_result(ours, baseline, warms_up=True)


@case(18)
def input_vs_tfdata() -> Result:
    return _against_tfdata(cached=True)


@case(10)
def input_uncached() -> Result:
    return _against_tfdata(cached=False)


@case(10)
def input_detection() -> Result:
    """Anchor matching has moved from the loader into Shardline's step; train_step is the case that counts it."""
    baseline = call("baselines.garden.loader_rate", voc_folder(), _records(voc_folder(), 320)[0]).output
    return _input_result(_our_input(voc_folder(), 320, 8), baseline, warms_up=True)


def _our_step(records: str, **settings: Any) -> dict[str, float]:
    rates: dict[str, float] = call("product.step_rate", records, {"train": {"backbone": "train"} | settings}).output
    return rates


@case(1.05)
def train_step() -> Result:
    records = _records(voc_folder(), None)[0]
    ours, baseline = _our_step(records), call("baselines.garden.step_rate", voc_folder(), records).output
    return Result(
        ours["rate"], baseline["rate"], "images/s", {"of_step_without_input": ours["rate"] / ours["without_input"]}
    )


def _shortest(side: str, attempt: Callable[[int], tuple[float, float]], guess: int) -> dict[str, float]:
    """The shortest of SCHEDULES that reaches the score, found by walking from a guess. Each try is a whole run."""
    index, tried = SCHEDULES.index(guess), {}
    while 0 <= index < len(SCHEDULES) and index not in tried:
        tried[index] = seconds, score = attempt(SCHEDULES[index])
        print(f"  {side}, {SCHEDULES[index]} steps: test AP50 {score:.3f} in {seconds:.1f} s", flush=True)
        index += -1 if score >= TARGET_AP50 else 1
    passed = [index for index, (_, score) in tried.items() if score >= TARGET_AP50]
    if not passed:
        raise SystemExit(f"{side} did not reach a test AP50 of {TARGET_AP50} in {SCHEDULES[-1]} steps.")
    steps, (seconds, score) = SCHEDULES[min(passed)], tried[min(passed)]
    repeats = [attempt(steps)[0] for _ in range(REPEATS - 1) if seconds < SHORT_RUN]
    return {"seconds": statistics.median([seconds, *repeats]), "AP50": score, "steps": steps}


@cache
def _our_shortest() -> dict[str, float]:
    def attempt(steps: int) -> tuple[float, float]:
        run = shardline("run", voc_folder(), "--root", _empty_root("detector"), train__steps=steps)
        return run.seconds, run.output["metrics"]["test"]["AP50"]

    return _shortest("Shardline", attempt, guess=75)


def _time_to_accuracy(frozen: bool, guess: int) -> Result:
    def attempt(steps: int) -> tuple[float, float]:
        run = call("baselines.garden.train_and_score", voc_folder(), _records(voc_folder(), None)[0], steps, frozen)
        return run.seconds, run.output

    ours, baseline = _our_shortest(), _shortest("Model Garden", attempt, guess)
    notes = {
        f"{side}{key}": run[key] for side, run in (("", ours), ("baseline_", baseline)) for key in ("steps", "AP50")
    }
    return Result(ours["seconds"], baseline["seconds"], "s", notes)


@case(5)
def time_to_accuracy() -> Result:
    return _time_to_accuracy(frozen=False, guess=200)


@case(2)
def time_to_accuracy_frozen() -> Result:
    return _time_to_accuracy(frozen=True, guess=75)


def _history(run: Finished) -> dict[str, float]:
    """Rate and input wait of the training steps, without the first stretch, which traces the graph."""
    points = Model.read(f"{run.output['stages']['trainer']['path']}/manifest.json").history[1:]
    seconds = [1 / point.images_per_second for point in points]
    waited = sum(point.input_wait * share for point, share in zip(points, seconds, strict=True))
    return {"images_per_s": len(points) / sum(seconds), "input_wait": waited / sum(seconds)}


@case(1.3)
def train_classifier() -> Result:
    data = photos(CLASSIFIER_PHOTOS)
    records = _records(data, CLASSIFIER_SIDE)[0]
    steps = round(EPOCHS * 0.8 * CLASSIFIER_PHOTOS / CLASSIFIER_BATCH)
    settings = {"train__backbone": "train", "train__batch_size": CLASSIFIER_BATCH, "train__patience": 0}
    ours = shardline(
        "run",
        data,
        "--root",
        _empty_root("classifier"),
        model__image_size=CLASSIFIER_SIDE,
        train__steps=steps,
        **settings,
    )
    baseline = call("baselines.keras_input.fit", data, CLASSIFIER_SIDE, CLASSIFIER_BATCH, steps)
    step = _our_step(records, batch_size=CLASSIFIER_BATCH)
    notes = {
        "accuracy": ours.output["metrics"]["eval"]["accuracy"],
        "baseline_accuracy": baseline.output["accuracy"],
        "input_wait": _history(ours)["input_wait"],
        "of_step_without_input": step["rate"] / step["without_input"],
    }
    return Result(ours.seconds, baseline.seconds, "s", notes)


@case(0.8)
def transform() -> Result:
    data, root = photos(TRANSFORM_PHOTOS), _empty_root("transform")
    checking = shardline("stage", "example_gen", data, "--root", root)

    def ours() -> Finished:
        for folder in ("transform", "cache/resized"):
            shutil.rmtree(root / folder, ignore_errors=True)
        return shardline("stage", "transform", data, "--root", root, model__image_size=INPUT_SIDE)

    baseline = median_seconds(
        lambda: call("baselines.pillow_pool.resize_all", data, INPUT_SIDE, JPEG_QUALITY, usable_cores())
    )
    return Result(median_seconds(ours), baseline, "s", {"example_gen_s": checking.seconds})


@cache
def _default_run() -> tuple[Finished, Path]:
    root = _empty_root("default")
    return shardline("run", voc_folder(), "--root", root), root


@case(20)
def rerun() -> Result:
    first, root = _default_run()
    notes = {"test_AP50": first.output["metrics"]["test"]["AP50"]} | _history(first)
    return Result(median_seconds(lambda: shardline("run", voc_folder(), "--root", root)), first.seconds, "s", notes)


@case(1)
def default_run_vs_frozen() -> Result:
    """The default schedule, where cached features are read many times, against as many steps of the baseline."""
    ours = _default_run()[0]
    steps = Model.read(f"{ours.output['stages']['trainer']['path']}/manifest.json").history[-1].step
    baseline = call("baselines.garden.train_and_score", voc_folder(), _records(voc_folder(), None)[0], steps, True)
    notes = {"steps": steps, "AP50": ours.output["metrics"]["test"]["AP50"], "baseline_AP50": baseline.output}
    return Result(ours.seconds, baseline.seconds, "s", notes)


@cache
def _growth() -> list[list[Finished]]:
    """ExampleGen and Transform, on the smaller and the larger set."""
    runs = []
    for count in GROWTH_COUNTS:
        arguments = (photos(count, GROWTH_SIZE, boxes=True), "--root", _empty_root(f"growth-{count}"))
        runs.append(
            [shardline("stage", stage, *arguments, model__image_size=128) for stage in ("example_gen", "transform")]
        )
    return runs


def _growth_of(quantity: str, allowed: float) -> Result:
    """The larger of the two stages' factors, against what is allowed."""
    pairs = {
        stage: [round(getattr(runs[index], quantity), 1) for runs in _growth()]
        for index, stage in enumerate(("example_gen", "transform"))
    }
    return Result(max(large / small for small, large in pairs.values()), allowed, "×", pairs)


@case(1)
def growth_time() -> Result:
    return _growth_of("seconds", 11)


@case(1)
def growth_memory() -> Result:
    return _growth_of("peak_mb", 1.5)


@case(1)
def memory_budget() -> Result:
    """Peak memory of the Trainer's input with a budget far below the data's size, and with the default one."""
    data, side, budget = photos(TRANSFORM_PHOTOS), INPUT_SIDE, 100
    records = _records(data, side)[0]
    settings = {"train.batch_size": INPUT_BATCH}
    tight, free = (
        call("product.input_rate", records, settings | extra) for extra in ({"train.memory_budget_mb": budget}, {})
    )
    notes = {
        "budget_mb": budget,
        "decoded_mb": _train_images(records) * side * side * 3 / 1e6,
        "images_per_s": tight.output["rate"],
    }
    return Result(tight.peak_mb, free.peak_mb, "MB", notes)
