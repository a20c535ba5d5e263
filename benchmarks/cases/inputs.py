"""From files to batches: the input pipeline's rate and memory, and Transform's time."""

import math
import shutil
from functools import cache
from pathlib import Path

from benchmarks.data import photos, voc_folder
from benchmarks.measure import Finished, call, median_seconds, shardline
from benchmarks.registry import Result, case
from benchmarks.runs import BASELINE_MODEL, empty_root, records
from shardline.core.images import JPEG_QUALITY
from shardline.core.parallel.resources import usable_cores

INPUT_PHOTOS = 800
INPUT_SIDE = 331
INPUT_BATCH = 64
TRANSFORM_PHOTOS = 5000
TIGHT_BUDGETS_MB = (100, 400)


@cache
def _our_input(data: Path, side: int, batch: int, cached: bool = True) -> dict[str, float]:
    prepared = records(data, side)
    settings: dict[str, object] = {"model.name": BASELINE_MODEL, "train.batch_size": batch}
    if not cached:
        settings["train.memory_budget_mb"] = 0
    measured = call("product.input_rate", prepared.path, settings).output
    return measured | {"preparation": prepared.seconds, "images": prepared.train_images}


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


@case(target=45)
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
    baseline = call("baselines.garden.loader_rate", voc_folder(), records(voc_folder(), side).path).output
    return _input_result(_our_input(voc_folder(), side, batch=8), baseline, warms_up=True)


@case(target=0.9)
def transform() -> Result:
    data = photos(TRANSFORM_PHOTOS)
    root = empty_root("transform")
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


@case(target=1)
def memory_budget() -> Result:
    """Peak memory of the Trainer's input under budgets far below the data's size.

    It may exceed that of a small data set without any cache by the budget, and by no more.
    """

    def input_within(count: int, budget_mb: int) -> Finished:
        settings = {"model.name": BASELINE_MODEL, "train.batch_size": INPUT_BATCH, "train.memory_budget_mb": budget_mb}
        return call("product.input_rate", records(photos(count), INPUT_SIDE).path, settings)

    without_cache_mb = input_within(INPUT_PHOTOS, 0).peak_mb
    runs = {budget: input_within(TRANSFORM_PHOTOS, budget) for budget in TIGHT_BUDGETS_MB}
    worst = max(runs, key=lambda budget: runs[budget].peak_mb / (without_cache_mb + budget))
    notes = {
        "without_cache_mb": without_cache_mb,
        "decoded_mb": records(photos(TRANSFORM_PHOTOS), INPUT_SIDE).train_images * INPUT_SIDE**2 * 3 / 1e6,
        "peak_mb_by_budget": {budget: run.peak_mb for budget, run in runs.items()},
        "images_per_s_by_budget": {budget: run.output["rate"] for budget, run in runs.items()},
    }
    return Result(runs[worst].peak_mb, without_cache_mb + worst, "MB", notes)
