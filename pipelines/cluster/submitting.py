"""Start a run on a cluster, and follow it."""

import time
from contextlib import suppress
from dataclasses import replace

from shardline.components.base.container_image import require_pullable
from shardline.components.base.parameters import require_reachable
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.settings.schema import Settings
from shardline.pipelines.cluster.compiling import compile_pipeline
from shardline.pipelines.cluster.server import ENDED, Launch, Server, Target
from shardline.pipelines.cluster.vertex.machines import require_no_kubernetes
from shardline.pipelines.request import require_consistent
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher, raise_failure
from shardline.store.request import Request
from shardline.store.root import Root, default_name, require_plain_name
from shardline.store.status import StageStatus

FIRST_POLL_SECONDS = 0.2
MAX_POLL_SECONDS = 5.0
MAX_FAILED_POLLS = 24  # in a row


def plan_run(data: str, root: str, name: str | None, settings: Settings, target: Target) -> Request:
    """A request that the tasks can carry out. It has no run id until the server gives one."""
    if target == "vertex":
        _require_fit_for_vertex(root, settings)
    require_reachable(data, root, settings)
    data = storage.absolute(data)
    name = require_plain_name(name or default_name(data), "--name")
    request = Request(data=data, root=Root(storage.absolute(root)), name=name, run_id="", settings=settings)
    require_consistent(request)
    if target == "vertex":
        require_pullable(settings.cluster.image, "Vertex")
    elif not settings.cluster.image_on_nodes:
        other_fix = "If you have loaded them onto the nodes, add --set cluster.image_on_nodes=true."
        require_pullable(settings.cluster.image, "the cluster's nodes", other_fix)
    compile_pipeline(settings, target)  # for its refusals; what is sent is compiled once the server's version is known
    return request


def _require_fit_for_vertex(root: str, settings: Settings) -> None:
    require_no_kubernetes(settings.cluster)
    if not storage.absolute(root).startswith("gs://"):
        raise bad_input(f"--root {root}", "Vertex keeps its artifacts in the root", "Give a gs:// location.")


def launch_of(server: Server, request: Request, target: Target) -> Launch:
    cluster = request.settings.cluster
    release = None if cluster.kfp_version else server.kfp_release()
    pipeline = compile_pipeline(request.settings, target, release)
    parameters = {"data": request.data, "root": request.root.location, "name": request.name}
    return Launch(pipeline, parameters, server.service_account(cluster))


def submit(server: Server, request: Request, target: Target) -> Request:
    """Start the run. Returns the request with the run id that the server gave it."""
    run_id = server.start(launch_of(server, request, target), request.name)
    return replace(request, run_id=run_id)


def follow(server: Server, request: Request, bars: Bars) -> RunResult | None:
    """Wait for the run's result. It is None if the run succeeded but its root cannot be read from this machine."""
    watcher = Watcher(request, bars)
    state, message, status = _wait_for_end(server, request.run_id, watcher)
    if state == "SUCCEEDED":
        with suppress(ShardlineError, OSError):
            return read_result(request) if status else None
        return None
    if state == "FAILED":
        raise_failure(status)
    detail = f" ({message})" if message else ""
    raise ShardlineError(f"The run ended as {state}{detail}. Its logs are at {server.link(request.run_id)}")


def verdict_on_server(server: Server, request: Request) -> bool:
    """Whether a finished run's model was blessed, going by its artifacts' metrics rather than by the root."""
    try:
        verdicts = [notes["blessed"] for notes in server.artifact_metadata(request.run_id) if "blessed" in notes]
        cause = "the run has no metric `blessed`"
    except ShardlineError as error:
        verdicts = []
        cause = f"the server does not give its metrics ({error})"
    if not verdicts:
        raise ShardlineError(
            f"The run finished, but its verdict is unknown: {request.root.location} cannot be read from here, and "
            f"{cause}. See the Evaluator's metric `blessed` at {server.link(request.run_id)}"
        )
    return all(verdicts)  # the Evaluator's and the Pusher's, which can only be stricter


def _wait_for_end(server: Server, run_id: str, watcher: Watcher) -> tuple[str, str, StageStatus | None]:
    """Poll until the run has ended. Returns its state and error message, and the furthest stage's status."""
    poll_seconds = FIRST_POLL_SECONDS
    failed_polls = 0
    while True:
        try:
            state, message = server.state(run_id)
            failed_polls = 0
        except ShardlineError as error:  # port forwards and proxies come and go over hours
            state = ""
            failed_polls += 1
            if failed_polls > MAX_FAILED_POLLS:
                raise ShardlineError(f"{error} The run goes on: {server.link(run_id)}") from error
        status = None
        with suppress(ShardlineError, OSError):  # a user may be allowed to start a run, but not to read its bucket
            status = watcher.refresh()
        if state in ENDED:
            return state, message, status
        time.sleep(poll_seconds)
        poll_seconds = min(2 * poll_seconds, MAX_POLL_SECONDS)
