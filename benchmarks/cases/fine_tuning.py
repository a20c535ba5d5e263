"""The same network and the same steps on both sides, with every layer learning."""

from typing import Any

from benchmarks.data import photos, voc_folder
from benchmarks.measure import call
from benchmarks.registry import Result, case
from benchmarks.runs import BASELINE_MODEL, first_run, records, training_speed
from benchmarks.shared_split import with_split_folders

CLASSIFIER_PHOTOS = 1600
CLASSIFIER_SIDE = 128
CLASSIFIER_BATCH = 32
CLASSIFIER_EPOCHS = 10


def _our_step(records_path: str, **train_settings: Any) -> dict[str, float]:
    settings = {"model": {"name": BASELINE_MODEL}, "train": {"backbone": "train", **train_settings}}
    return call("product.step_rate", records_path, settings).output


@case(target=1.05)
def train_step() -> Result:
    records_path = records(voc_folder(), None).path
    ours = _our_step(records_path)
    baseline = call("baselines.garden.step_rate", voc_folder(), records_path).output
    notes = {"of_step_without_input": ours["rate"] / ours["without_input"]}
    return Result(ours["rate"], baseline["rate"], "images/s", notes)


@case(target=1.3)
def train_classifier() -> Result:
    data = with_split_folders(photos(CLASSIFIER_PHOTOS), "folders")
    settings = {
        "model__name": BASELINE_MODEL,
        "model__image_size": CLASSIFIER_SIDE,
        "train__epochs": CLASSIFIER_EPOCHS,
        "train__backbone": "train",
        "train__batch_size": CLASSIFIER_BATCH,
        "train__patience": 0,
    }
    ours = first_run(data, "classifier", **settings)
    baseline = call("baselines.keras_input.fit", data, CLASSIFIER_SIDE, CLASSIFIER_BATCH, CLASSIFIER_EPOCHS)
    step = _our_step(ours.output["stages"]["transform"]["path"], batch_size=CLASSIFIER_BATCH)
    notes = {
        "splits": ours.output["splits"],
        "accuracy": ours.output["metrics"]["eval"]["accuracy"],
        "baseline_accuracy": baseline.output["accuracy"],
        "input_wait": training_speed(ours)["input_wait"],
        "of_step_without_input": step["rate"] / step["without_input"],
    }
    return Result(ours.seconds, baseline.seconds, "s", notes)
