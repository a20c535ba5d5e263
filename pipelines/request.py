"""Build a run's request, and check it before any slow work."""

import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from shardline.components.base.beam_runner import out_of_reach, require_usable_flags
from shardline.components.base.presets import with_preset_chosen
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.libraries import require
from shardline.core.settings.loading import with_more_data
from shardline.core.settings.schema import Settings
from shardline.models.catalog import find_model
from shardline.models.weights.source import with_absolute_weights
from shardline.store.manifests import TrainerManifest
from shardline.store.request import Request
from shardline.store.root import Root, default_name, require_plain_name

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]


def make_request(
    data: Locations,
    root: Location,
    name: str | None,
    settings: Settings,
    run_id: str | None = None,
    in_containers: bool = False,
) -> Request:
    """A request for a run on this machine, with absolute paths, a name, a run id and a preset.

    The first DATA names it.
    """
    require("tensorflow")
    given = [data] if isinstance(data, str | os.PathLike) else list(data)
    require_data([*given, *settings.data.more])
    location = storage.absolute(given[0])
    settings = with_more_data(settings, given[1:])
    if settings.model.name:
        find_model(settings.model.name)
    if name is None:
        name = default_name(location)
    request = Request(
        data=location,
        root=Root(storage.absolute(root)),
        name=require_plain_name(name, "--name"),
        run_id=require_plain_name(run_id or _new_run_id(), "--run-id"),
        settings=settings.model_copy(update={"model": with_absolute_weights(settings.model)}),
    )
    hardware = image_target(TrainerManifest.stage, settings) if in_containers else None
    return with_preset_chosen(require_consistent(request), hardware)


def require_data(locations: Sequence[Location]) -> None:
    for typed in locations:
        location = storage.absolute(typed)
        if not (storage.is_folder(location) or storage.is_file(location)):
            raise bad_input(typed, "there is no such folder or file", "Give a folder or .zip of labelled images.")


def require_consistent(request: Request) -> Request:
    """Refuse a request that can work neither on this machine nor on a cluster."""
    root = request.root.location
    all_data = (request.data, *request.settings.data.more)
    if root in all_data:
        raise bad_input(root, "the root is the data folder itself", "Give --root a folder of its own.")
    for location in out_of_reach(request.settings, [*all_data, root]):
        fix = "Use gs:// for DATA and --root; `shardline upload` copies data there."
        raise bad_input(location, "Dataflow's workers cannot reach this path", fix)
    require_usable_flags(request.settings)
    return request


def image_target(stage: str, settings: Settings) -> str:
    """Which container image a stage runs in: cpu, gpu or tpu. Only the Trainer uses an accelerator."""
    accelerator = settings.train.accelerator
    if stage == TrainerManifest.stage and accelerator != "auto":
        return accelerator
    return "cpu"


def _new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
