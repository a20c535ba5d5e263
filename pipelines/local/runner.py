"""Run the pipeline on this machine."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console

from shardline.components.base.parameters import encode_parameter, needs_network
from shardline.components.trainer.start import with_serving_resolved
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.errors import ShardlineError, bad_input, full_disk, full_disk_explained
from shardline.core.settings.loading import load_settings
from shardline.pipelines.request import Location, make_request
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher, raise_failure
from shardline.store.request import Request
from shardline.store.root import DEFAULT_ROOT
from shardline.vision.weights.source import find_weights

POLL_SECONDS = 0.2
BUCKET_POLL_SECONDS = 1.0
NEARLY_NO_ROOM = 2**20  # bytes
RUNNERS = ("subprocess", "docker")
LOG = "pipeline.log"
STAGE_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTHONSAFEPATH": "1",  # no file in the user's working folder shadows a module
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # looking for them reads the metadata of every installed package
}


def run(
    data: Location,
    *,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    runner: str = "subprocess",
    quiet: bool = False,
) -> RunResult:
    """Train, evaluate and publish a model, as `shardline run` does.

    `settings` override the YAML file `config`, with keys such as "train.steps". A model that is not blessed is a
    result, not an error. Bad data or settings raise InputError, and any other failure ShardlineError.
    """
    if runner not in RUNNERS:
        raise bad_input("--runner", f"there is no runner {runner!r}", f"Choose {' or '.join(RUNNERS)}.")
    overrides = dict(settings or {}) | ({"preset": preset} if preset else {})
    request = make_request(data, root, name, load_settings(config, overrides))
    with Bars(Console(stderr=True, quiet=quiet), keep=True) as bars:
        with bars.passing("Weights") as progress:
            find_weights(with_serving_resolved(request)[0].model, progress)
        request.root.create()
        with full_disk_explained(request.root.location), _runner_orders(runner, request) as orders:
            _run_dag(request, orders, Watcher(request, bars))
    return read_result(request)


def _runner_orders(runner: str, request: Request) -> contextlib.AbstractContextManager[dict[str, Any]]:
    if runner == "subprocess":
        return contextlib.nullcontext({"images": {}, "docker": None})
    from shardline.pipelines.local.containers import docker_orders

    return docker_orders(request)


def _run_dag(request: Request, orders: dict[str, Any], watcher: Watcher) -> None:
    parameters = {
        "data": request.data,
        "root": request.root.location,
        "name": request.name,
        "run_id": request.run_id,
        "settings": request.settings.model_dump_json(),
    }
    orders = orders | {"parameters": {key: encode_parameter(value) for key, value in parameters.items()}}
    pause = BUCKET_POLL_SECONDS if storage.is_remote(request.root.location) else POLL_SECONDS
    # On Google's machines the metadata server gives credentials. A run that needs none never asks for it.
    environment = os.environ | STAGE_ENVIRONMENT | ({} if needs_network(request) else {"NO_GCE_CHECK": "true"})
    try:
        with (
            storage.staged(request.root.run(request.run_id)) as (folder, _),
            _driver(orders, environment, folder) as driver,
        ):
            while driver.poll() is None:
                watcher.refresh()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    driver.wait(pause)
    except (KeyboardInterrupt, SystemExit):
        watcher.refresh()  # shows what the Trainer saved
        raise
    raise_failure(watcher.refresh())
    if driver.returncode or not watcher.finished:  # KFP can take a container that died for a success
        root = request.root.location
        if not storage.is_remote(root) and shutil.disk_usage(root).free < NEARLY_NO_ROOM:  # too full to say so
            raise full_disk(root)
        log = request.root.run(request.run_id, LOG)
        raise ShardlineError(f"A stage crashed or was killed, perhaps for lack of memory. Its output is in {log}")


@contextlib.contextmanager
def _driver(orders: dict[str, Any], environment: dict[str, str], log_folder: str) -> Iterator[subprocess.Popen[bytes]]:
    os.makedirs(log_folder, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(os.path.join(log_folder, LOG), "ab") as output:
        command = [sys.executable, "-m", "shardline.pipelines.local.driver", scratch]
        driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment)
        assert driver.stdin
        with driver.stdin as stdin:
            try:
                stdin.write(json.dumps(orders).encode() + b"\n")
                stdin.flush()
                yield driver
            finally:
                driver.terminate()  # if it still runs, it stops its stage in good order
                driver.wait()
