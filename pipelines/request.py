"""A run's request, checked before any slow work."""

import os
import secrets
from datetime import UTC, datetime

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import runner_in
from shardline.core.settings.schema import Settings
from shardline.store.request import Request
from shardline.store.root import Root, default_name, require_plain_name
from shardline.vision.models.catalog import find_model
from shardline.vision.weights.source import with_absolute_weights

Location = str | os.PathLike[str]


def make_request(
    data: Location, root: Location, name: str | None, settings: Settings, run_id: str | None = None
) -> Request:
    location = storage.absolute(data)
    if not (storage.is_folder(location) or storage.is_file(location)):
        raise bad_input(data, "there is no such folder or file", "Give a folder or .zip of labelled images.")
    if settings.model.name:
        find_model(settings.model.name)
    request = Request(
        data=location,
        root=Root(storage.absolute(root)),
        name=require_plain_name(default_name(location) if name is None else name, "--name"),
        run_id=require_plain_name(run_id or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}", "--run-id"),
        settings=settings.model_copy(update={"model": with_absolute_weights(settings.model)}),
    )
    return require_consistent(request)


def require_consistent(request: Request) -> Request:
    """Refuses what cannot work wherever it runs."""
    root, flags = request.root.location, request.settings.beam.options
    if root == request.data:
        raise bad_input(root, "the root is the data folder itself", "Give --root a folder of its own.")
    if flags and not any(flag.startswith("--runner") for flag in flags):
        raise bad_input("beam.options", "the flags name no runner", "Add one, such as --runner=DataflowRunner.")
    for location in (request.data, root):
        if runner_in(flags) == "dataflow" and not storage.is_remote(location):
            fix = "Use gs:// for DATA and --root; `shardline upload` copies data there."
            raise bad_input(location, "Dataflow's workers cannot reach this path", fix)
    return request
