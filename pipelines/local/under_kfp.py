"""A local run under kfp.local, with a process or a container for each stage, as on a cluster."""

import json
import tempfile
from contextlib import ExitStack
from typing import Any

from shardline.components.base.parameters import encode_parameter
from shardline.pipelines.local.children import children_of, send
from shardline.pipelines.watch import Watcher
from shardline.store.request import Request

DRIVER = "shardline.pipelines.local.driver"


def run_under_kfp(request: Request, watcher: Watcher, runner: str) -> None:
    """`runner` is subprocess or docker."""
    parameters = {
        "data": request.data,
        "root": request.root.location,
        "name": request.name,
        "run_id": request.run_id,
        "settings": request.settings.model_dump_json(),
    }
    encoded = {key: encode_parameter(value) for key, value in parameters.items()}
    config: dict[str, Any] = {"parameters": encoded, "images": {}, "docker": None}
    with ExitStack() as exits:
        if runner == "docker":
            from shardline.pipelines.local.containers import docker_config

            config |= exits.enter_context(docker_config(request))
        scratch = exits.enter_context(tempfile.TemporaryDirectory())
        children = exits.enter_context(children_of(request, watcher))
        driver = children.start(DRIVER, scratch)
        send(driver, json.dumps(config).encode() + b"\n")
        children.wait_for(driver)
