"""Start a run on a cluster, and follow it."""

import time
from dataclasses import replace

from shardline.components.base.parameters import require_reachable
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.errors import ShardlineError
from shardline.core.settings.schema import Settings
from shardline.pipelines.cluster.compiling import compile_pipeline
from shardline.pipelines.cluster.kfp_server import ENDED, KfpServer, Launch
from shardline.pipelines.request import require_consistent
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher, raise_failure
from shardline.store.request import Request
from shardline.store.root import Root, default_name, require_plain_name
from shardline.store.status import StageStatus

LONGEST_PAUSE = 5.0  # seconds between looks
MOST_MISSED_LOOKS = 24


def plan_run(data: str, root: str, name: str | None, settings: Settings) -> Request:
    """A request that the pods can carry out. It has no run id until the server gives one."""
    require_reachable(data, root, settings)
    data = storage.absolute(data)
    name = require_plain_name(name or default_name(data), "--name")
    return require_consistent(Request(data, Root(storage.absolute(root)), name, "", settings))


def launch_of(request: Request) -> Launch:
    parameters = {"data": request.data, "root": request.root.location, "name": request.name}
    return Launch(compile_pipeline(request.settings), parameters, request.settings.cluster.service_account)


def submit(server: KfpServer, request: Request) -> Request:
    return replace(request, run_id=server.start(launch_of(request), request.name))


def follow(server: KfpServer, request: Request, bars: Bars) -> RunResult | None:
    """The result, or None where the run succeeded but its root cannot be read from this machine."""
    watcher, link, pause, missed = Watcher(request, bars), server.link(request.run_id), 0.1, 0
    while True:
        try:
            (state, message), missed = server.state(request.run_id), 0
        except ShardlineError as error:  # port forwards and proxies come and go over hours
            state, missed = "", missed + 1
            if missed > MOST_MISSED_LOOKS:
                raise ShardlineError(f"{error} The run goes on: {link}") from error
        status = _look(watcher)
        if state in ENDED:
            break
        time.sleep(pause := min(2 * pause, LONGEST_PAUSE))
    if state != "SUCCEEDED":
        raise_failure(status if state == "FAILED" else None)
        raise ShardlineError(f"The run ended as {state}{f' ({message})' if message else ''}. Its logs are at {link}")
    return read_result(request) if status else None


def _look(watcher: Watcher) -> StageStatus | None:
    try:
        return watcher.refresh()
    except (ShardlineError, OSError):  # whoever may start a run need not be allowed into its bucket
        return None
