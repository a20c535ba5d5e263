"""A run's parameters as they travel through KFP. On a cluster anyone may have typed them, so they are checked."""

import base64
import json
import os
from collections.abc import Iterator
from typing import Any

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.settings.data import is_anchored
from shardline.core.settings.schema import WEIGHT_KEYWORDS, Settings
from shardline.store.request import Request
from shardline.store.root import default_name, require_plain_name

ENCODED = "base64:"
COMPILED_TRAIN_FIELDS = ("accelerator", "tpu")  # like the whole `cluster` section, these shape the pods


def encode_parameter(text: str) -> str:
    """Hide text from kfp.local, which rewrites "python3" and placeholders inside any argument, even a user's path."""
    return ENCODED + base64.b64encode(text.encode(errors="surrogateescape")).decode()


def decode_parameter(text: str) -> str:
    if not text.startswith(ENCODED):
        return text
    return base64.b64decode(text.removeprefix(ENCODED)).decode(errors="surrogateescape")


def settings_parameter(settings: Settings) -> str:
    """The settings that a run may choose, as text that people can edit."""
    preset = {"preset": settings.preset} if settings.names_preset else {}  # without one, each run chooses
    return json.dumps(preset | settings.model_dump(mode="json", exclude_defaults=True, exclude={"cluster"}))


def compiled_parameter(settings: Settings) -> str:
    """The settings that shaped the pods, and so cannot differ from run to run."""
    fields: Any = {"cluster": True, "train": set(COMPILED_TRAIN_FIELDS)}
    return settings.model_dump_json(exclude_defaults=True, include=fields)


def cluster_request(typed: Request, settings_text: str, compiled: Settings) -> Request:
    """Check a cluster run's parameters as they were typed, and complete them."""
    from shardline.core.settings.loading import settings_from_text

    asked = settings_from_text(settings_text, "the run parameter settings")
    _require_same_pods(asked, compiled)
    settings = _with_compiled(asked, compiled)
    require_reachable(typed.data, typed.root.location, settings)
    data = storage.absolute(typed.data)
    name = require_plain_name(typed.name or default_name(data), "the run parameter name")
    return Request(data, typed.root, name, typed.run_id, settings)


def _require_same_pods(asked: Settings, compiled: Settings) -> None:
    for field in COMPILED_TRAIN_FIELDS:
        _require_as_compiled(f"train.{field}", getattr(asked.train, field), getattr(compiled.train, field))
    for field, value in asked.cluster.model_dump(exclude_unset=True).items():
        _require_as_compiled(f"cluster.{field}", value, getattr(compiled.cluster, field))


def _require_as_compiled(setting: str, asked: Any, compiled: Any) -> None:
    if asked in (compiled, "auto", None):
        return
    if asked == "cpu" and compiled == "auto":  # every pod has a CPU
        return
    cause = f"this run asks for {asked}, but the pipeline was compiled for {compiled}"
    raise bad_input(setting, cause, f"Leave it out, or compile again with --set {setting}={asked}.")


def _with_compiled(asked: Settings, compiled: Settings) -> Settings:
    fixed = {field: getattr(compiled.train, field) for field in COMPILED_TRAIN_FIELDS}
    if compiled.train.accelerator == "auto":  # the run may still choose the CPU
        del fixed["accelerator"]
    train = asked.train.model_copy(update=fixed)
    return asked.model_copy(update={"cluster": compiled.cluster, "train": train})


def input_locations(settings: Settings) -> Iterator[tuple[str, str]]:
    """The settings that name a file or folder outside DATA, with their values."""
    for location in settings.data.more:
        yield "DATA", location
    if settings.data.unlabelled:
        yield "data.unlabelled", settings.data.unlabelled
    for key in ("images", "annotations", "label_map"):
        path = getattr(settings.data, key)
        if path and is_anchored(path):
            yield f"data.{key}", path
    weights = settings.model.weights
    if weights not in WEIGHT_KEYWORDS and not weights.startswith(("http://", "https://")):
        yield "model.weights", weights


def asks_for_tpu(settings: Settings) -> bool:
    return bool(settings.train.tpu or settings.train.accelerator == "tpu" or os.environ.get("TPU_NAME"))


def all_locations(request: Request) -> list[str]:
    """Everything that a run reads or writes."""
    return [request.data, request.root.location, *(location for _, location in input_locations(request.settings))]


def needs_network(request: Request) -> bool:
    """Whether a stage has to reach a bucket, a Beam runner or a TPU."""
    if request.settings.beam.options or asks_for_tpu(request.settings):
        return True
    return any(map(storage.is_remote, all_locations(request)))


def require_reachable(data: str, root: str, settings: Settings) -> None:
    """Check that the pods can reach every location that a run names."""
    require_in_pods_reach("DATA", data, settings)
    require_in_pods_reach("--root", root, settings)
    for setting, location in input_locations(settings):
        require_in_pods_reach(setting, location, settings)


def require_in_pods_reach(what: str, typed: str, settings: Settings) -> None:
    """A pod sees only buckets and the shared volume. Whatever it writes elsewhere is lost when it ends."""
    cluster = settings.cluster
    location = storage.absolute(typed)
    on_volume = f"{location}/".startswith(f"{cluster.volume_path}/")
    if storage.is_remote(location) or (cluster.volume and on_volume):
        return
    if cluster.volume:
        fix = f"Give gs://, s3://, or a path below {cluster.volume_path}, where they mount {cluster.volume}."
    else:
        fix = "Give a gs:// or s3:// location (`shardline upload` copies data there), or set cluster.volume."
    raise bad_input(f"{what} {typed}", "the cluster's pods cannot reach this path", fix)
