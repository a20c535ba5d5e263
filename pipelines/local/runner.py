"""Run the pipeline on this machine."""

from rich.console import Console

from shardline.components.trainer.memory_check import refuse_what_cannot_fit
from shardline.components.trainer.start import fetch_weights
from shardline.core.bars import Bars
from shardline.core.errors import bad_input
from shardline.pipelines.local.under_kfp import run_under_kfp
from shardline.pipelines.local.warm import has_run_before, run_warm
from shardline.pipelines.result import RunResult, read_result
from shardline.pipelines.watch import Watcher
from shardline.store.request import Request

RUNNERS = ("warm", "subprocess", "docker")


def run_locally(request: Request, runner: str, quiet: bool) -> RunResult:
    if runner not in RUNNERS:
        raise bad_input("--runner", f"there is no runner {runner!r}", f"Choose one of {', '.join(RUNNERS)}.")
    with Bars(Console(stderr=True, quiet=quiet), keep=True) as bars:
        with bars.passing("Weights") as progress:
            fetch_weights(request, progress)
        if request.settings.model.image_size and not has_run_before(request):
            refuse_what_cannot_fit(request)
        request.root.create()
        watcher = Watcher(request, bars)
        if runner == "warm":
            run_warm(request, watcher)
        else:
            run_under_kfp(request, watcher, runner)
    return read_result(request)
