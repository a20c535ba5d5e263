"""From `--try KEY=A,B` to the settings of every trial."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardline.core.errors import bad_input
from shardline.core.settings.loading import dotted_key, load_settings, parse_assignments
from shardline.core.settings.schema import Settings
from shardline.core.text.display import printable
from shardline.pipelines.request import Location

MOST_TRIALS = 200
SECTIONS_TO_TRY = ("preset", "model", "train", "augment")  # the others change the eval split, or no model at all
FIXED_IN_A_PROCESS = ("train.accelerator", "train.tpu")
COMMA = re.compile(r",(?![^\[]*\])")  # but not one within brackets, as in [256,320]
_TRY_FIX = "Write it as KEY=A,B, such as --try train.learning_rate=0.001,0.003."


class Combination(NamedTuple):
    tried: dict[str, Any]  # by dotted key, as JSON would hold them
    settings: Settings


def combinations(tries: Sequence[str], config: Location | None, overrides: Mapping[str, Any]) -> list[Combination]:
    """Every combination of the tried values, each on top of the other settings. Equal ones count once."""
    values_by_key = _values_by_key(tries)
    count = math.prod(len(values) for values in values_by_key.values())
    if count > MOST_TRIALS:
        raise bad_input("--try", f"{count:,} combinations are past the limit of {MOST_TRIALS}", "Try fewer values.")
    others = {key: value for key, value in overrides.items() if dotted_key(key) not in values_by_key}
    found: list[Combination] = []
    for values in itertools.product(*values_by_key.values()):
        settings = load_settings(config, others | dict(zip(values_by_key, values, strict=True)))
        combination = Combination({key: _value_of(key, settings) for key in values_by_key}, settings)
        if combination not in found:
            found.append(combination)
    return found


def _values_by_key(tries: Sequence[str]) -> dict[str, list[Any]]:
    if not tries:
        raise bad_input("--try", "a sweep needs something to try", _TRY_FIX)
    values_by_key: dict[str, list[Any]] = {}
    for typed in tries:
        name, _, listed = typed.partition("=")
        values = [value for value in COMMA.split(listed) if value.strip()]
        if not name.strip() or not values:
            raise bad_input(f"--try {printable(typed)}", "this is no setting with its values", _TRY_FIX)
        key = dotted_key(name)
        load_settings(overrides={key: None})  # refuses a misspelled key, and suggests another
        if key.partition(".")[0] not in SECTIONS_TO_TRY or key in FIXED_IN_A_PROCESS:
            fix = "Give it one value with --set, and try the preset or settings of model, train and augment."
            raise bad_input(f"--try {key}", "all trials of a sweep share this setting", fix)
        for value in values:
            values_by_key.setdefault(key, []).append(parse_assignments([f"{key}={value}"])[key])
    return values_by_key


def _value_of(key: str, settings: Settings) -> Any:
    value: Any = settings.model_dump(mode="json")
    for part in key.split("."):
        value = value[part]
    return value
