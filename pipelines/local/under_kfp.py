"""A local run under kfp.local, with a process or a container for each stage, as on a cluster."""

import json
import tempfile
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from shardline.components.base.parameters import encode_parameter
from shardline.pipelines.local.children import children_of, send
from shardline.pipelines.watch import Watcher
from shardline.store.request import Request

DRIVER = "shardline.pipelines.local.driver"


def run_under_kfp(request: Request, watcher: Watcher, runner: str) -> None:
    """`runner` is subprocess or docker."""
    with (
        _runner_config(runner, request) as runner_config,
        tempfile.TemporaryDirectory() as scratch,
        children_of(request, watcher) as children,
    ):
        config = runner_config | {"parameters": _pipeline_parameters(request)}
        driver = children.start(DRIVER, scratch)
        send(driver, json.dumps(config).encode() + b"\n")
        children.wait_for(driver)


def _runner_config(runner: str, request: Request) -> AbstractContextManager[dict[str, Any]]:
    """The part of the driver's input that says how to start the stages."""
    if runner == "subprocess":
        return nullcontext({"images": {}, "docker": None})
    from shardline.pipelines.local.containers import docker_config

    return docker_config(request)


def _pipeline_parameters(request: Request) -> dict[str, str]:
    parameters = {
        "data": request.data,
        "root": request.root.location,
        "name": request.name,
        "run_id": request.run_id,
        "settings": request.settings.model_dump_json(),
    }
    return {key: encode_parameter(value) for key, value in parameters.items()}
