"""Run one stage in this process, recording its progress and outcome in the run's folder."""

import importlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from shardline.components.manifests import Manifest, Model
from shardline.components.stage import Request, Stage
from shardline.core import beam
from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.status import StatusFile
from shardline.core.workers import worker_index


def status_file(request: Request, stage: str) -> str:
    return request.root.run(request.run_id, f"{stage}.json")


def output_file(request: Request, stage: str) -> str:
    return request.root.run(request.run_id, f"{stage}.manifest.json")


def keeps_records(name: str) -> bool:
    """Of the hosts that train together, only the first does."""
    return name != Model.stage or worker_index() == 0


@contextmanager
def recorded(name: str, request: Request) -> Iterator[StatusFile]:
    """The stage's status, which tells of any failure inside the context."""
    request.root.create()
    status = StatusFile(status_file(request, name))
    try:
        yield status
    except Exception as error:
        explained = isinstance(error, ShardlineError | OSError)
        status.update(
            state="failed", error=str(error) if explained else "", exit_status=getattr(error, "exit_status", 1)
        )
        raise


def execute(name: str, request: Request, inputs: dict[str, Manifest]) -> Manifest:
    if not keeps_records(name):
        return _execute(name, Stage(request, inputs, Progress()))
    with recorded(name, request) as status:
        stage = Stage(request, inputs, status)
        manifest = _execute(name, stage)
        manifest.write(output_file(request, name))
    status.update(state="done", key=manifest.key, reused=stage.reused)
    return manifest


def _execute(name: str, stage: Stage) -> Manifest:
    with _beam_runner(stage.request):
        return importlib.import_module(f"shardline.components.{name}.executor").execute(stage)


def _beam_runner(request: Request) -> AbstractContextManager[None]:
    flags = request.settings.beam.options
    if beam.runner_in(flags).startswith("dataflow"):
        from shardline.components.image import image_name

        # The cpu image holds everything already. The user's own flags come later, and win.
        image = image_name(request.settings.cluster.image)
        flags = (f"--sdk_container_image={image}", "--sdk_location=container", *flags)
    return beam.running_with(flags, request.root.run(request.run_id, "beam"))
