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
from shardline.components.trainer.start import fetch_weights
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.errors import ShardlineError, bad_input, full_disk, full_disk_explained
from shardline.core.settings.loading import load_settings
from shardline.pipelines.request import Location, make_request
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher, raise_failure
from shardline.store.request import Request
from shardline.store.root import DEFAULT_ROOT

POLL_SECONDS = 0.2
BUCKET_POLL_SECONDS = 1.0
FULL_DISK_BYTES = 2**20  # with less free space than this, a disk counts as full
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
    overrides = dict(settings or {})
    if preset:
        overrides["preset"] = preset
    request = make_request(data, root, name, load_settings(config, overrides))
    with Bars(Console(stderr=True, quiet=quiet), keep=True) as bars:
        with bars.passing("Weights") as progress:
            fetch_weights(request, progress)
        request.root.create()
        with full_disk_explained(request.root.location), _runner_config(runner, request) as runner_config:
            _run_dag(request, runner_config, Watcher(request, bars))
    return read_result(request)


def _runner_config(runner: str, request: Request) -> contextlib.AbstractContextManager[dict[str, Any]]:
    """The part of the driver's input that says how to start the stages."""
    if runner == "subprocess":
        return contextlib.nullcontext({"images": {}, "docker": None})
    from shardline.pipelines.local.containers import docker_config

    return docker_config(request)


def _run_dag(request: Request, runner_config: dict[str, Any], watcher: Watcher) -> None:
    """Run the driver to its end while showing progress, and raise any failure."""
    config = runner_config | {"parameters": _pipeline_parameters(request)}
    poll_seconds = BUCKET_POLL_SECONDS if storage.is_remote(request.root.location) else POLL_SECONDS
    try:
        with (
            storage.staged(request.root.run(request.run_id)) as (log_folder, _),
            _driver(config, _stage_environment(request), log_folder) as driver,
        ):
            while driver.poll() is None:
                watcher.refresh()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    driver.wait(poll_seconds)
    except (KeyboardInterrupt, SystemExit):
        watcher.refresh()  # shows what the Trainer saved
        raise
    raise_failure(watcher.refresh())
    if driver.returncode != 0 or not watcher.finished:  # KFP can mistake a container that died for a success
        raise _unrecorded_failure(request)


def _pipeline_parameters(request: Request) -> dict[str, str]:
    parameters = {
        "data": request.data,
        "root": request.root.location,
        "name": request.name,
        "run_id": request.run_id,
        "settings": request.settings.model_dump_json(),
    }
    return {key: encode_parameter(value) for key, value in parameters.items()}


def _stage_environment(request: Request) -> dict[str, str]:
    environment = os.environ | STAGE_ENVIRONMENT
    if not needs_network(request):
        # On Google's machines the metadata server gives credentials. A run that needs none never asks for it.
        environment["NO_GCE_CHECK"] = "true"
    return environment


def _unrecorded_failure(request: Request) -> ShardlineError:
    """The error for a run that ended early although no stage recorded why."""
    root = request.root.location
    if not storage.is_remote(root) and shutil.disk_usage(root).free < FULL_DISK_BYTES:
        return full_disk(root)  # the stage had no room even for its error message
    log = request.root.run(request.run_id, LOG)
    return ShardlineError(f"A stage crashed or was killed, perhaps for lack of memory. Its output is in {log}")


@contextlib.contextmanager
def _driver(config: dict[str, Any], environment: dict[str, str], log_folder: str) -> Iterator[subprocess.Popen[bytes]]:
    """Start driver.py with its output in the run's log. Leaving the context stops it."""
    os.makedirs(log_folder, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(os.path.join(log_folder, LOG), "ab") as log:
        command = [sys.executable, "-m", "shardline.pipelines.local.driver", scratch]
        driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)
        assert driver.stdin
        with driver.stdin as stdin:  # the driver stops when this closes
            try:
                stdin.write(json.dumps(config).encode() + b"\n")
                stdin.flush()
                yield driver
            finally:
                driver.terminate()  # if it still runs, it lets its stage save and stop
                driver.wait()
