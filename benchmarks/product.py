"""Shardline's own input pipeline and step, built as the Trainer builds them."""

from pathlib import Path
from typing import Any

from benchmarks.measure import rates
from shardline.components.manifests import Records
from shardline.components.trainer.profiling import Rig
from shardline.core.root import Root
from shardline.core.settings_file import load_settings


def _rig(records: str, settings: dict[str, Any]) -> Rig:
    return Rig(
        Records.read(f"{records}/manifest.json"), Root(str(Path(records).parents[1])), load_settings(None, settings)
    )


def input_rate(records: str, settings: dict[str, Any]) -> dict[str, float]:
    rig = _rig(records, settings)
    return rates(rig.batches(), rig.phase.batch_size, rig.feeds.train.images)


def step_rate(records: str, settings: dict[str, Any]) -> dict[str, float]:
    rig = _rig(records, settings)
    size = rig.phase.batch_size
    return {
        "rate": rates(rig.steps(rig.batches()), size, 3 * size, seconds=8)["rate"],
        "without_input": rates(rig.steps(rig.one_batch_for_ever()), size, size, seconds=8)["rate"],
    }
