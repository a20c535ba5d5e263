"""A sweep as the warm process sees it: one run, whose Trainer holds the trials and then finishes the best."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from shardline.components.base.execution import call_executor
from shardline.components.base.stage import Stage
from shardline.components.pusher.executor import hold_back
from shardline.core.errors import bad_input
from shardline.core.text.display import duration
from shardline.pipelines.local.single_stage import run_stage
from shardline.pipelines.local.sweep.study import Study
from shardline.pipelines.local.sweep.trial import TrialRunner
from shardline.store.manifests import Evaluation, Manifest, Push, Records, TrainerManifest
from shardline.store.request import Request
from shardline.store.runs import output_file
from shardline.store.sweeps import Sweep, sweep_file


@dataclass(frozen=True)
class Candidate:
    tried: dict[str, Any]
    request: Request  # all candidates have the same run id


def train_best(candidates: Sequence[Candidate], finalists: int | None) -> None:
    run_stage(TrainerManifest.stage, candidates[0].request, partial(_try_all, candidates, finalists))


def score_best(candidates: Sequence[Candidate], publish: bool) -> None:
    first = candidates[0].request
    request = candidates[Sweep.read(sweep_file(first.root, first.run_id)).best].request
    run_stage(Evaluation.stage, request)
    run_stage(Push.stage, request, None if publish else hold_back)


def _try_all(candidates: Sequence[Candidate], finalists: int | None, stage: Stage) -> Manifest:
    started = time.monotonic()
    stages = _with_records(candidates, stage)
    runners = [
        TrialRunner(own, f"trial {number} of {len(stages)}", candidate.tried)
        for number, (own, candidate) in enumerate(zip(stages, candidates, strict=True), start=1)
    ]
    study = Study(runners, finalists, stage.progress)
    best = runners.index(study.find_best())
    results = [runner.trial for runner in runners]

    root = stage.request.root
    run_id = stage.request.run_id
    Sweep(trials=results, best=best).write(sweep_file(root, run_id))
    stage.progress.note(f"trial {best + 1} is the best, after {duration(time.monotonic() - started)}")
    # What the report gives as the Trainer's time is that of this trial alone.
    best_started = time.monotonic() - results[best].seconds
    progress = study.progress_of(f"trial {best + 1}")
    best_stage = replace(stages[best], progress=progress, started=best_started)
    best_stage.input(Records).write(output_file(root, run_id, Records.stage))
    model = call_executor(TrainerManifest.stage, best_stage)
    stage.reused = best_stage.reused and all(trial.reused for trial in results)
    return model


def _with_records(candidates: Sequence[Candidate], stage: Stage) -> list[Stage]:
    """A Trainer's stage for each candidate. Only those with another input size need other records."""
    records_by_input: dict[tuple[object, ...], Manifest] = {}
    stages = []
    for candidate in candidates:
        settings = candidate.request.settings
        wanted = (settings.preset, settings.model.image_size, settings.model.tiles)
        if not records_by_input:  # the run's own Transform had the first candidate's settings
            records_by_input[wanted] = stage.input(Records)
        if wanted not in records_by_input:
            transform = replace(stage, request=candidate.request, started=time.monotonic())
            records_by_input[wanted] = call_executor(Records.stage, transform)
        inputs = stage.inputs | {Records.stage: records_by_input[wanted]}
        stages.append(replace(stage, request=candidate.request, inputs=inputs))
    if any(own.input(Records).tiling != stage.input(Records).tiling for own in stages):
        cause = "the trials cut the images into different tiles, so their scores cannot be compared"
        raise bad_input("--try", cause, "Give all the same with --set model.tiles=off or a side, or use separate runs.")
    return stages
