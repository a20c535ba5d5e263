"""The body of every KFP component: from a task's parameters and artifacts to its stage, and back."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from shardline.components.base.execution import execute, recorded, title_of
from shardline.components.base.parameters import cluster_request, decode_parameter
from shardline.core import process, storage
from shardline.core.console import progress_bar
from shardline.core.errors import ShardlineError
from shardline.core.settings.schema import Settings
from shardline.store.manifests import MANIFESTS, Push
from shardline.store.request import Request
from shardline.store.root import Root


def execute_task(name: str, parameters: tuple[str, ...], inputs: Mapping[str, Any], output: Any) -> Any:
    """Run the stage `name` as a KFP task, and return its manifest and the request.

    KFP's artifacts hold only manifests; the bulk data stays under the root.
    """
    succeeded = process.skip_teardown()
    process.take_over()
    try:
        request = _request(name, *map(decode_parameter, parameters))
        manifests = {stage: MANIFESTS[stage].read(artifact.path) for stage, artifact in inputs.items()}
        with progress_bar(title_of(name)) as display:
            manifest = execute(name, request, manifests, display)
    except ShardlineError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    manifest.write(output.path)
    output.metadata["folder"] = manifest.path(request.root)
    if isinstance(manifest, Push):  # the Pusher may apply the gate again, and then overrules the Evaluator's metric
        output.metadata["blessed"] = int(manifest.blessed)
    succeeded.set()
    return manifest, request


def _request(stage: str, data: str, root: str, name: str, run_id: str, settings: str, compiled: str) -> Request:
    """Make the request from the task's parameters. If they are refused, the stage's status says why."""
    request = Request(data, Root(storage.absolute(root)), name, run_id, Settings())
    if not compiled:  # a local run, which has checked everything
        return replace(request, settings=Settings.model_validate_json(settings))
    try:
        return cluster_request(request, settings, Settings.model_validate_json(compiled))
    except ShardlineError:
        # Raising inside `recorded` writes the error to the status. That fails if the root itself is what is wrong.
        with suppress(ShardlineError), recorded(stage, request):
            raise
        raise
