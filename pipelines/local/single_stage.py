"""Stages without KFP, for the warm process and for other orchestrators. They meet in the run's folder."""

import time
from collections.abc import Sequence

from shardline.components.base.execution import Executor, execute, keeps_records, title_of
from shardline.core.console import progress_bar
from shardline.core.errors import bad_input
from shardline.pipelines.result import StageResult, read_stage_result
from shardline.store.manifests import MANIFESTS, STAGES, Manifest
from shardline.store.request import Request
from shardline.store.runs import output_file, status_file
from shardline.store.status import StageStatus


def run_stages(request: Request, stages: Sequence[str]) -> None:
    for stage in stages:
        run_stage(stage, request)


def run_stage(stage: str, request: Request, executor: Executor | None = None) -> StageResult:
    if stage not in STAGES:
        raise bad_input(stage, "there is no such stage", f"The stages are {', '.join(STAGES)}.")
    inputs = _earlier_outputs(stage, request)
    started = time.monotonic()
    with progress_bar(title_of(stage)) as display:
        manifest = execute(stage, request, inputs, display, executor)
    if keeps_records(stage):
        return read_stage_result(request, manifest)
    # Of several hosts that train together, only the first writes a status.
    seconds = round(time.monotonic() - started, 2)
    return StageResult(reused=False, seconds=seconds, path=manifest.path(request.root))


def _earlier_outputs(stage: str, request: Request) -> dict[str, Manifest]:
    """The manifests of all stages before this one, which must have finished in this run."""
    outputs = {}
    for earlier in STAGES[: STAGES.index(stage)]:
        status = StageStatus.read_if_there(status_file(request.root, request.run_id, earlier))
        if status is None or status.state != "done":
            fix = f"Run `shardline stage {earlier}` first, with the same --root and --run-id."
            raise bad_input(request.root.run(request.run_id), f"{earlier} has not finished in this run", fix)
        outputs[earlier] = MANIFESTS[earlier].read(output_file(request.root, request.run_id, earlier))
    return outputs
