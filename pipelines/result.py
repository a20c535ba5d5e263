"""What a run returns, and prints with --json."""

from typing import TypeVar

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import DataSummary
from shardline.store.manifests import (
    REPORT,
    SERVING_FOLDER,
    Comparison,
    Evaluation,
    Examples,
    Figures,
    Manifest,
    Model,
    Push,
    Records,
)
from shardline.store.request import Request
from shardline.store.runs import output_file, status_file
from shardline.store.status import StageStatus

Kind = TypeVar("Kind", bound=Manifest)


class StageResult(BaseModel):
    reused: bool
    seconds: float
    path: str


class RunResult(DataSummary):
    name: str
    run_id: str
    stages: dict[str, StageResult]
    metric: str  # the figure that the gate reads
    metrics: dict[str, Figures]  # by split
    per_class: dict[str, dict[str, Figures]]  # by split and class
    min_score: float
    blessed: bool
    refusals: list[str]  # why it was not blessed
    comparisons: list[Comparison]  # with the serving and the best version
    published: bool  # by this run
    version: int | None  # this model's serving version
    serving_version: int | None  # the version that is being served
    model: str
    report: str


def read_result(request: Request) -> RunResult:
    def output(kind: type[Kind]) -> Kind:
        return kind.read(output_file(request.root, request.run_id, kind.stage))

    root, stages = request.root, {}
    examples, records, evaluation, push = output(Examples), output(Records), output(Evaluation), output(Push)
    for manifest in (examples, records, output(Model), evaluation):
        status = StageStatus.read(status_file(root, request.run_id, manifest.stage))
        stages[manifest.stage] = StageResult(reused=status.reused, seconds=status.seconds, path=manifest.path(root))
    served = root.serving(request.name, push.version) if push.version else ""
    return RunResult(
        **dict(examples.summary) | {"findings": examples.summary.findings + records.findings},
        **evaluation.model_dump(include={"metric", "metrics", "per_class", "min_score"}),
        **push.model_dump(include={"blessed", "refusals", "comparisons", "published"}),
        name=request.name,
        run_id=request.run_id,
        stages=stages,
        version=push.version,
        serving_version=push.serving_version,
        model=served if served and storage.is_folder(served) else evaluation.path(root, SERVING_FOLDER),
        report=evaluation.path(root, REPORT),
    )
