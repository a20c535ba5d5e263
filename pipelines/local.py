"""Run the pipeline on this machine."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

import psutil
from rich.console import Console

from shardline.components.execution import encode_parameter
from shardline.components.stage import Request
from shardline.core.bars import Bars
from shardline.core.errors import InputError, ShardlineError
from shardline.core.root import DEFAULT_ROOT
from shardline.core.settings_file import load_settings
from shardline.pipelines.request import Location, make_request
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher
from shardline.vision.weights.source import find_weights

POLL_SECONDS = 0.2


def run(
    data: Location,
    *,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> RunResult:
    """Train, evaluate and publish a model, as `shardline run` does.

    `settings` override the YAML file `config`, with keys such as "train.steps". A model that is not blessed is a
    result, not an error. Bad data or settings raise InputError, and any other failure ShardlineError.
    """
    overrides = dict(settings or {}) | ({"preset": preset} if preset else {})
    request = make_request(data, root, name, load_settings(config, overrides))
    with Bars(Console(stderr=True, quiet=quiet), keep=True) as bars:
        with bars.passing("Weights") as progress:
            find_weights(request.settings.model, progress)
        request.root.create()
        _run_dag(request, Watcher(request, bars))
    return read_result(request)


def _run_dag(request: Request, watcher: Watcher) -> None:
    parameters = {
        "data": request.data,
        "root": request.root.location,
        "name": request.name,
        "run_id": request.run_id,
        "settings": request.settings.model_dump_json(),
    }
    log = request.root.run(request.run_id, "pipeline.log")
    os.makedirs(os.path.dirname(log), exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(log, "ab") as output:
        command = [sys.executable, "-P", "-m", "shardline.pipelines.driver", scratch]
        environment = os.environ | {"NO_GCE_CHECK": "true", "PYTHONUNBUFFERED": "1"}
        driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment)
        try:
            assert driver.stdin
            with driver.stdin as stdin:
                stdin.write(json.dumps({key: encode_parameter(value) for key, value in parameters.items()}).encode())
            while driver.poll() is None:
                watcher.refresh()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    driver.wait(POLL_SECONDS)
        finally:
            _stop(driver)
    status = watcher.refresh()
    if status and status.error:
        raise (InputError if status.exit_status == InputError.exit_status else ShardlineError)(status.error)
    if driver.returncode:
        raise ShardlineError(f"A stage crashed or was killed, perhaps for lack of memory. Its output is in {log}")


def _stop(driver: subprocess.Popen[bytes]) -> None:
    """An interrupted run leaves no stage behind."""
    if driver.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.terminate()
        driver.wait()
