"""What a run returns, and prints with --json."""

from typing import TypeVar

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import DataSummary
from shardline.store.manifests import (
    SERVING_FOLDER,
    Advice,
    Comparison,
    Evaluation,
    Examples,
    Figures,
    Intervals,
    Manifest,
    Push,
    Records,
    TrainerManifest,
    final_report,
)
from shardline.store.request import Request
from shardline.store.runs import output_file, status_file
from shardline.store.status import StageStatus

Kind = TypeVar("Kind", bound=Manifest)


class StageResult(BaseModel):
    reused: bool
    seconds: float
    path: str  # the folder of the stage's artifact


class RunResult(DataSummary):
    """A finished run: its data, its scores, the gate's verdict, and where the model and the report are."""

    name: str
    run_id: str
    stages: dict[str, StageResult]
    metric: str  # the name of the main score
    metrics: dict[str, Figures]  # by split
    per_class: dict[str, dict[str, Figures]]  # by split and class
    min_score: float
    blessed: bool
    refusals: list[str]  # why it was not blessed
    comparisons: list[Comparison]  # with each baseline, the serving version first
    published: bool  # by this run
    version: int | None  # this model's serving version
    serving_version: int | None  # the version that is being served
    model: str
    report: str
    intervals: dict[str, Intervals] = {}  # noqa: RUF012  # by split: the 95% interval of each of `metrics`
    advice: list[Advice] = []  # noqa: RUF012  # what to try next
    cut_short: str = ""  # what `train.max_minutes` left of the training, if it left steps out


def read_result(request: Request) -> RunResult:
    """Collect the result of a finished run from the files in its folder."""
    examples = _read_output(request, Examples)
    records = _read_output(request, Records)
    model = _read_output(request, TrainerManifest)
    evaluation = _read_output(request, Evaluation)
    push = _read_output(request, Push)

    data_summary = dict(examples.summary)
    data_summary["findings"] = examples.summary.findings + records.findings
    stages = {
        manifest.stage: read_stage_result(request, manifest) for manifest in (examples, records, model, evaluation)
    }
    return RunResult(
        **data_summary,
        name=request.name,
        run_id=request.run_id,
        stages=stages,
        metric=evaluation.metric,
        metrics=evaluation.metrics,
        per_class=evaluation.per_class,
        min_score=evaluation.min_score,
        blessed=push.blessed,
        refusals=push.refusals,
        comparisons=push.comparisons,
        published=push.published,
        version=push.version,
        serving_version=push.serving_version,
        model=_model_folder(request, evaluation, push),
        report=final_report(request.root, evaluation, push),
        intervals=evaluation.intervals,
        advice=evaluation.advice,
        cut_short=evaluation.cut_short,
    )


def read_stage_result(request: Request, manifest: Manifest) -> StageResult:
    """How the stage that produced `manifest` went in this run."""
    status = StageStatus.read(status_file(request.root, request.run_id, manifest.stage))
    return StageResult(reused=status.reused, seconds=status.seconds, path=manifest.path(request.root))


def _read_output(request: Request, kind: type[Kind]) -> Kind:
    return kind.read(output_file(request.root, request.run_id, kind.stage))


def _model_folder(request: Request, evaluation: Evaluation, push: Push) -> str:
    """The published version if it still exists, or else the Evaluator's copy of the model."""
    if push.version:
        published = request.root.serving(request.name, push.version)
        if storage.is_folder(published):
            return published
    return evaluation.path(request.root, SERVING_FOLDER)
