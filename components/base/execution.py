"""Run one stage in this process, recording its progress and outcome in the run's folder."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial

from shardline.components.base.beam_runner import beam_runner
from shardline.components.base.presets import with_preset_chosen
from shardline.components.base.stage import Stage
from shardline.core.errors import ShardlineError, full_disk_explained
from shardline.core.parallel.workers import worker_index
from shardline.core.progress import Progress
from shardline.store.manifests import Manifest, TrainerManifest
from shardline.store.request import Request
from shardline.store.runs import output_file, record_start, status_file
from shardline.store.status import StatusFile

Executor = Callable[[Stage], Manifest]


def keeps_records(name: str) -> bool:
    """Whether this process writes to the run's folder. Of the hosts that train together, only the first does."""
    return name != TrainerManifest.stage or worker_index() == 0


def title_of(name: str) -> str:
    """The stage's name for people: example_gen is ExampleGen."""
    return name.title().replace("_", "")


@contextmanager
def recorded(name: str, request: Request, display: Progress | None = None) -> Iterator[StatusFile]:
    """Open the status of the stage `name`, and write into it any failure inside the context."""
    request.root.create()
    record_start(request, name)
    status = StatusFile(status_file(request.root, request.run_id, name), display)
    try:
        with full_disk_explained(request.root.location):
            yield status
    except BaseException as error:
        state = "failed" if isinstance(error, Exception) else "stopped"
        message = str(error) if isinstance(error, ShardlineError | OSError) else ""
        with suppress(ShardlineError, OSError):  # whatever failed may fail this too
            status.update(state=state, error=message, exit_status=getattr(error, "exit_status", 1))
        raise


def execute(
    name: str,
    request: Request,
    inputs: dict[str, Manifest],
    display: Progress | None = None,
    executor: Executor | None = None,
) -> Manifest:
    """Run the stage `name`, or `executor` in its place. `inputs` holds the manifests of earlier stages, by stage."""
    executor = executor or partial(call_executor, name)
    request = with_preset_chosen(request)
    if not keeps_records(name):
        return executor(Stage(request, inputs, display or Progress()))
    with recorded(name, request, display) as status:
        stage = Stage(request, inputs, progress=status, status=status)
        manifest = executor(stage)
        manifest.write(output_file(request.root, request.run_id, name))
    status.update(state="done", reused=stage.reused)
    return manifest


def call_executor(name: str, stage: Stage) -> Manifest:
    """Do the work of the stage `name`, without recording it as a stage of the run."""
    with _beam_runner(name, stage.request):
        executor = importlib.import_module(f"shardline.components.{name}.executor")
        return executor.execute(stage)


def _beam_runner(name: str, request: Request) -> AbstractContextManager[None]:
    if name == TrainerManifest.stage:  # it has no Beam step, and its hosts may have other versions than the workers
        return nullcontext()
    return beam_runner(request.settings, request.data, request.root.run(request.run_id, "beam"))
