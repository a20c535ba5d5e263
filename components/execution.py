"""Run one stage in this process, recording its progress and outcome in the run's folder."""

import base64
import importlib
import json
from collections.abc import Mapping
from typing import Any

from shardline.components.manifests import MANIFESTS, Manifest
from shardline.components.stage import Request, Stage
from shardline.core.errors import ShardlineError
from shardline.core.root import Root
from shardline.core.settings import Settings
from shardline.core.status import StatusFile

ENCODED = "base64:"


def status_file(request: Request, stage: str) -> str:
    return request.root.run(request.run_id, f"{stage}.json")


def output_file(request: Request, stage: str) -> str:
    return request.root.run(request.run_id, f"{stage}.manifest.json")


def execute(name: str, request: Request, inputs: dict[str, Manifest]) -> Manifest:
    request.root.create()
    status = StatusFile(status_file(request, name))
    stage = Stage(request, inputs, status)
    try:
        manifest: Manifest = importlib.import_module(f"shardline.components.{name}.executor").execute(stage)
        manifest.write(output_file(request, name))
    except Exception as error:
        explained = isinstance(error, ShardlineError | OSError)
        status.update(
            state="failed", error=str(error) if explained else "", exit_status=getattr(error, "exit_status", 1)
        )
        raise
    status.update(state="done", key=manifest.key, reused=stage.reused)
    return manifest


def encode_parameter(text: str) -> str:
    """kfp.local rewrites "python3" and placeholders inside any argument, a user's path included."""
    return ENCODED + base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _decoded(text: str) -> str:
    if not text.startswith(ENCODED):
        return text
    return base64.b64decode(text.removeprefix(ENCODED)).decode(errors="surrogateescape")


def execute_task(name: str, parameters: tuple[str, ...], inputs: Mapping[str, Any], output: Any) -> Any:
    """The body of every KFP component. Its artifacts hold manifests; the bulk stays under the root."""
    data, root, model_name, run_id, settings = map(_decoded, parameters)
    request = Request(data, Root(root), model_name, run_id, Settings.model_validate(json.loads(settings)))
    manifests = {stage: MANIFESTS[stage].read(artifact.path) for stage, artifact in inputs.items()}
    manifest = execute(name, request, manifests)
    manifest.write(output.path)
    output.metadata["folder"] = manifest.path(request.root)
    return manifest, request
