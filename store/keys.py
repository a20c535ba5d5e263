"""The keys that name artifacts: a hash of a stage's inputs and of the settings that bear on its output.

A key is made from three things, so that a stored root keeps its keys while Shardline grows:

- the fields that format 1 had, always. The lists below are frozen: never add to them or reorder them;
- every later field, but only where it differs from its default. So a new field's default has to mean "as before";
- the revision of a recipe, once it is past the first. Raise it when the same inputs come to give a better model.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from shardline.core.data.dataset import Dataset, DataSummary, Example
from shardline.core.settings.schema import Settings
from shardline.vision.models.tiling import Tiling

HASH_SCHEME = 1  # not the format version: a new format must not rename what is stored
KEY_DIGITS = 16
FIRST_REVISION = 1

SOURCE_FIELDS = ("location", "member", "offset", "feature", "gzipped")
EXAMPLE_FIELDS = ("name", "md5", "height", "width", "split", "boxes", "label")
BOX_FIELDS = ("ymin", "xmin", "ymax", "xmax", "label", "difficult", "crowd")
SUMMARY_FIELDS = ("task", "format", "classes", "images", "boxes", "splits", "split_origin", "leaked", "findings")
FINDING_FIELDS = ("kind", "file", "action", "message")
AUGMENT_FIELDS = ("flip", "zoom", "shift", "rotation", "contrast")
GATE_FIELDS = ("min_score", "tolerance", "class_tolerance", "min_count", "max_shrink")
PHASE_FIELDS = ("name", "steps", "batch_size", "learning_rate", "trains_backbone", "trains_backbone_norm")
TRAIN_FIELDS = (
    "steps",
    "batch_size",
    "learning_rate",
    "scale_with_replicas",
    "warmup_steps",
    "optimizer",
    "backbone",
    "patience",
    "seed",
    "accelerator",
    "precision",
)

TRAIN_FIELDS_WITHOUT_BEARING = ("memory_budget_mb", "disk_budget_mb", "tpu")
# These enter a key as what they lead to: the model's name, the weights' content and the records' size and tiling.
RESOLVED_MODEL_FIELDS = ("name", "weights", "image_size", "tiles")


def content_key(*parts: Any) -> str:
    text = _as_json([HASH_SCHEME, *parts])
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_DIGITS]


def _list_key(rows: Iterable[list[Any]]) -> str:
    """`content_key(list(rows))`, without the whole list in memory."""
    digest = hashlib.sha256(f"[{HASH_SCHEME}, [".encode())
    for position, row in enumerate(rows):
        separator = ", " if position else ""
        digest.update((separator + _as_json(row)).encode())
    digest.update(b"]]")
    return digest.hexdigest()[:KEY_DIGITS]


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=to_jsonable_python)


def is_key(text: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{KEY_DIGITS}}}", text))


def data_fingerprint(dataset: Dataset) -> str:
    """A hash of images, labels and splits. It stays the same when the folder is moved."""
    digest = hashlib.sha256(json.dumps([dataset.task, list(dataset.labels.items())]).encode())
    for example in dataset.examples:
        digest.update(json.dumps(_example_row(example)).encode())
    return digest.hexdigest()[:KEY_DIGITS]


def examples_key(dataset: Dataset, fingerprint: str) -> str:
    """The artifact says where the images are, so moved data gets a new one. Later stages go by the fingerprint."""
    sources = _list_key(_by_position(example.source, SOURCE_FIELDS) for example in dataset.examples)
    return content_key(fingerprint, _summary_fields(dataset.summary()), sources)


def records_key(fingerprint: str, image_size: tuple[int, int], tiling: Tiling | None = None) -> str:
    if tiling is None:
        return content_key(fingerprint, image_size)
    return content_key(fingerprint, image_size, _later_fields(tiling, known=()))


def model_key(
    records: str,
    model_name: str,
    weights_identity: str,
    settings: Settings,
    recipe_revision: int,
    long_schedule: bool = False,
) -> str:
    """Format 1 cut a `long_schedule` short, so its model must not stand in for one."""
    train = _by_name(settings.train, TRAIN_FIELDS, left_out=TRAIN_FIELDS_WITHOUT_BEARING)
    augment = _by_name(settings.augment, AUGMENT_FIELDS)
    parts = [records, model_name, weights_identity, settings.preset, train, augment]
    later = _later_fields(settings.model, RESOLVED_MODEL_FIELDS)
    if recipe_revision != FIRST_REVISION:
        later["recipe_revision"] = recipe_revision
    if long_schedule:
        later["long_schedule"] = True
    if later:
        parts.append(later)
    return content_key(*parts)


def plan_key(weights_identity: str, phases: Sequence[Any], replicas: int) -> str:
    """What a checkpoint was trained under. It can change while the model's key stays the same."""
    return content_key(weights_identity, [_by_name(phase, PHASE_FIELDS) for phase in phases], replicas)


def evaluation_key(
    model: str, fingerprint: str, summary: DataSummary, settings: Settings, name: str, baselines: list[str]
) -> str:
    gate = _by_name(settings.gate, GATE_FIELDS)
    return content_key(model, fingerprint, _summary_fields(summary), gate, name, baselines)


def _example_row(example: Example) -> list[Any]:
    row = _by_position(example, EXAMPLE_FIELDS, left_out=["source", "scene"])
    row[EXAMPLE_FIELDS.index("boxes")] = [_by_position(box, BOX_FIELDS) for box in example.boxes]
    return row


def _summary_fields(summary: DataSummary) -> dict[str, Any]:
    fields = _by_name(summary, SUMMARY_FIELDS)
    fields["findings"] = [_by_name(finding, FINDING_FIELDS) for finding in summary.findings]
    return fields


def _by_name(record: Any, frozen: Sequence[str], left_out: Collection[str] = ()) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in frozen}
    return fields | _later_fields(record, [*frozen, *left_out])


def _by_position(record: Any, frozen: Sequence[str], left_out: Collection[str] = ()) -> list[Any]:
    """Format 1 hashed named tuples as lists."""
    row = [getattr(record, name) for name in frozen]
    if later := _later_fields(record, [*frozen, *left_out]):
        row.append(later)
    return row


def _later_fields(record: Any, known: Collection[str]) -> dict[str, Any]:
    """The fields beyond `known` that differ from their defaults."""
    return {
        name: getattr(record, name)
        for name, default in _defaults(record).items()
        if name not in known and getattr(record, name) != default
    }


def _defaults(record: Any) -> dict[str, Any]:
    """Every field of a pydantic model, a dataclass or a named tuple. One without a default gets a marker."""
    if isinstance(record, BaseModel):
        return {name: field.get_default(call_default_factory=True) for name, field in type(record).model_fields.items()}
    if dataclasses.is_dataclass(record):
        return {field.name: _dataclass_default(field) for field in dataclasses.fields(record)}
    return dict.fromkeys(record._fields, dataclasses.MISSING) | record._field_defaults


def _dataclass_default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is dataclasses.MISSING:
        return field.default
    return field.default_factory()
