"""The keys that name artifacts: a hash of all of a stage's resolved inputs, and of its revision.

A new field or a changed default changes a key by itself. Only what cannot bear on the result is left out, by name.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from pydantic_core import to_jsonable_python

from shardline.core.data.dataset import Dataset, DataSummary, Example, stored_row
from shardline.core.settings.schema import Settings
from shardline.models.architectures import Recipe
from shardline.models.tiling import Tiling
from shardline.store.manifests import Examples

KEY_DIGITS = 16
# Raise a stage's revision when the same inputs come to give another result, as after a scorer is corrected.
# Each recipe also has its own.
REVISIONS = {"example_gen": 1, "transform": 1, "teaching": 1, "trainer": 1, "evaluator": 2}

# Where things are kept, and which TPU is used.
TRAIN_FIELDS_WITHOUT_BEARING = {"memory_budget_mb", "disk_budget_mb", "tpu"}
# These enter a key as what they lead to: the model's name, the weights' content and the records' size and tiling.
RESOLVED_MODEL_FIELDS = {"name", "weights", "image_size", "tiles"}


def content_key(*parts: Any) -> str:
    return _key_of_rows([parts])


def _key_of_rows(rows: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps(row, sort_keys=True, default=to_jsonable_python).encode())
    return digest.hexdigest()[:KEY_DIGITS]


def is_key(text: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{KEY_DIGITS}}}", text))


def data_fingerprint(dataset: Dataset) -> str:
    """A hash of images, labels and splits. It stays the same when the folder is moved."""
    return content_key(dataset.task, list(dataset.labels.items()), _key_of_rows(map(_learned_from, dataset.examples)))


def unlabelled_fingerprint(unlabelled: Sequence[Example]) -> str:
    return _key_of_rows(map(_learned_from, unlabelled)) if unlabelled else ""


def examples_key(dataset: Dataset, examples: Examples, unlabelled: Sequence[Example] = ()) -> str:
    """The artifact says where the images are, so moved data gets a new one. Later stages go by the fingerprint."""
    rows = ((example.source, example.unchecked) for example in dataset.examples)
    sources = _key_of_rows(chain(rows, map(stored_row, unlabelled)))
    return content_key(REVISIONS["example_gen"], _scored_on(examples), sources)


def records_key(fingerprint: str, image_size: tuple[int, int], tiling: Tiling | None = None) -> str:
    return content_key(REVISIONS["transform"], fingerprint, image_size, tiling)


def taught_records_key(records: str, teacher: str, unlabelled: str) -> str:
    return content_key(REVISIONS["teaching"], records, teacher, unlabelled)


def model_key(records: str, model_name: str, weights_identity: str, settings: Settings, recipe: Recipe) -> str:
    model = settings.model.model_dump(exclude=RESOLVED_MODEL_FIELDS)
    train = settings.train.model_dump(exclude=TRAIN_FIELDS_WITHOUT_BEARING)
    how = recipe, settings.preset, model, train, settings.augment
    return content_key(REVISIONS["trainer"], records, model_name, weights_identity, *how)


def plan_key(weights_identity: str, phases: Iterable[Any], replicas: int) -> str:
    """What a checkpoint was trained under. It can change while the model's key stays the same."""
    return content_key(weights_identity, list(phases), replicas)


def evaluation_key(model: str, examples: Examples, settings: Settings, name: str, baselines: list[str]) -> str:
    return content_key(REVISIONS["evaluator"], model, _scored_on(examples), settings.gate, name, baselines)


def _learned_from(example: Example) -> dict[str, Any]:
    row = stored_row(example)
    for name in ("source", "scene", "look", "unchecked"):  # none of them changes a record's pixels or labels
        del row[name]
    return row


def _scored_on(examples: Examples) -> list[Any]:
    return [examples.fingerprint, examples.scenes, _without_wording(examples.summary)]


def _without_wording(summary: DataSummary) -> dict[str, Any]:
    return summary.model_dump(exclude={"split_origin": True, "masks": True, "findings": {"__all__": {"message"}}})
