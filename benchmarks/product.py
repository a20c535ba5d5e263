"""Shardline's own input pipeline and step, built as the Trainer builds them."""

from pathlib import Path
from typing import Any

from benchmarks.measure import rates
from shardline.core.settings.loading import load_settings
from shardline.models.runtime import tf
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.devices.hardware import find_hardware
from shardline.training.profiling import ProfilingSetup


def hardware(accelerator: str) -> dict[str, str]:
    """What a run would train on."""
    found = find_hardware(load_settings(None, {"train.accelerator": accelerator}).train, tpu=None)
    cards = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]
    return {"card": ", ".join(card["device_name"] for card in cards), "precision": found.precision}


def _setup(records: str, settings: dict[str, Any]) -> ProfilingSetup:
    return ProfilingSetup(
        Records.read(f"{records}/manifest.json"), Root(str(Path(records).parents[1])), load_settings(None, settings)
    )


def input_rate(records: str, settings: dict[str, Any]) -> dict[str, float]:
    setup = _setup(records, settings)
    return rates(setup.batches(), setup.phase.batch_size, setup.feeds.train.images)


def step_rate(records: str, settings: dict[str, Any]) -> dict[str, float]:
    setup = _setup(records, settings)
    size = setup.phase.batch_size
    return {
        "rate": rates(setup.steps(setup.batches()), size, 3 * size, seconds=8)["rate"],
        "without_input": rates(setup.steps(setup.one_batch_for_ever()), size, size, seconds=8)["rate"],
    }
