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


def encode_parameter(text: str) -> str:
    """kfp.local rewrites "python3" and placeholders inside any argument, a user's path included."""
    return ENCODED + base64.b64encode(text.encode(errors="surrogateescape")).decode()


def decode_parameter(text: str) -> str:
    if not text.startswith(ENCODED):
        return text
    return base64.b64decode(text.removeprefix(ENCODED)).decode(errors="surrogateescape")


def settings_parameter(settings: Settings) -> str:
    """What a run may choose, as text that people can edit."""
    return json.dumps(settings.model_dump(mode="json", exclude_defaults=True, exclude={"cluster"}))


def compiled_parameter(settings: Settings) -> str:
    """What shaped the pods, and so cannot differ from run to run."""
    fixed: Any = {"cluster": True, "train": {"accelerator", "tpu"}}
    return settings.model_dump_json(exclude_defaults=True, include=fixed)


def cluster_request(typed: Request, settings_text: str, compiled: Settings) -> Request:
    from shardline.core.settings.loading import settings_from_text

    settings = _with_compiled(settings_from_text(settings_text, "the run parameter settings"), compiled)
    require_reachable(typed.data, typed.root.location, settings)
    data = storage.absolute(typed.data)
    name = require_plain_name(typed.name or default_name(data), "the run parameter name")
    return Request(data, typed.root, name, typed.run_id, settings)


def _with_compiled(settings: Settings, compiled: Settings) -> Settings:
    train = {key: getattr(compiled.train, key) for key in ("accelerator", "tpu")}
    asked = {f"train.{key}": getattr(settings.train, key) for key in train}
    asked |= {f"cluster.{key}": value for key, value in settings.cluster.model_dump(exclude_unset=True).items()}
    for key, value in asked.items():
        section, field = key.split(".")
        fixed = getattr(getattr(compiled, section), field)
        if value not in (fixed, "auto", None) and (value, fixed) != ("cpu", "auto"):
            cause = f"this run asks for {value}, but the pipeline was compiled for {fixed}"
            raise bad_input(key, cause, f"Leave it out, or compile again with --set {key}={value}.")
    if compiled.train.accelerator == "auto":
        del train["accelerator"]
    return settings.model_copy(update={"cluster": compiled.cluster, "train": settings.train.model_copy(update=train)})


def input_locations(settings: Settings) -> Iterator[tuple[str, str]]:
    """The settings that name a file or folder outside DATA, with their values."""
    for key in ("images", "annotations", "label_map"):
        if (path := getattr(settings.data, key)) and is_anchored(path):
            yield f"data.{key}", path
    weights = settings.model.weights
    if weights not in WEIGHT_KEYWORDS and not weights.startswith(("http://", "https://")):
        yield "model.weights", weights


def needs_network(request: Request) -> bool:
    """Whether a stage has to reach a bucket, a Beam runner or a TPU."""
    settings = request.settings
    locations = [request.data, request.root.location, *(location for _, location in input_locations(settings))]
    elsewhere = settings.beam.options or settings.train.tpu or settings.train.accelerator == "tpu"
    return bool(elsewhere or os.environ.get("TPU_NAME")) or any(map(storage.is_remote, locations))


def require_reachable(data: str, root: str, settings: Settings) -> None:
    """A pod sees buckets and the shared volume. Whatever else it writes is gone with it."""
    for what, typed in (("DATA", data), ("--root", root), *input_locations(settings)):
        require_in_pods_reach(what, typed, settings)


def require_in_pods_reach(what: str, typed: str, settings: Settings) -> None:
    cluster, location = settings.cluster, storage.absolute(typed)
    on_volume = f"{location}/".startswith(f"{cluster.volume_path}/")
    if storage.is_remote(location) or (cluster.volume and on_volume):
        return
    if cluster.volume:
        fix = f"Give a gs:// location, or a path below {cluster.volume_path}, where they mount {cluster.volume}."
    else:
        fix = "Give a gs:// location (`shardline upload` copies data there), or set cluster.volume."
    raise bad_input(f"{what} {typed}", "the cluster's pods cannot reach this path", fix)
