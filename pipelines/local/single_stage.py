"""One stage alone, for other orchestrators. The stages of a run find each other through its folder."""

import time

from shardline.components.base.execution import execute, keeps_records
from shardline.core.errors import bad_input
from shardline.pipelines.result import StageResult
from shardline.store.manifests import MANIFESTS, STAGES
from shardline.store.request import Request
from shardline.store.runs import output_file, status_file
from shardline.store.status import StageStatus


def run_stage(stage: str, request: Request) -> StageResult:
    if stage not in STAGES:
        raise bad_input(stage, "there is no such stage", f"The stages are {', '.join(STAGES)}.")
    inputs, run = {}, (request.root, request.run_id)
    for earlier in STAGES[: STAGES.index(stage)]:
        status = StageStatus.read_if_there(status_file(*run, earlier))
        if not status or status.state != "done":
            fix = f"Run `shardline stage {earlier}` first, with the same --root and --run-id."
            raise bad_input(request.root.run(request.run_id), f"{earlier} has not finished in this run", fix)
        inputs[earlier] = MANIFESTS[earlier].read(output_file(*run, earlier))
    started = time.monotonic()
    manifest = execute(stage, request, inputs)
    if not keeps_records(stage):
        return StageResult(reused=False, seconds=round(time.monotonic() - started, 2), path=manifest.path(request.root))
    status = StageStatus.read(status_file(*run, stage))
    return StageResult(reused=status.reused, seconds=status.seconds, path=manifest.path(request.root))
