"""What a run returns, and the few lines that end it."""

import os
import shlex
import time
from collections import Counter
from typing import Self, TypeVar

from pydantic import Field
from rich.console import Console

from shardline.core import storage
from shardline.core.console import Shown, nearby, print_row, print_scores
from shardline.core.data.dataset import DataSummary, read_examples
from shardline.core.text.display import duration, figure, printable
from shardline.evaluation.score_warnings import score_warnings
from shardline.store.manifests import (
    EXAMPLES_FILE,
    SERVING_FOLDER,
    Advice,
    Comparison,
    Evaluation,
    Examples,
    Figures,
    Intervals,
    Manifest,
    Measured,
    Push,
    Records,
    TrainerManifest,
    final_report,
)
from shardline.store.request import Request
from shardline.store.runs import output_file, status_file
from shardline.store.status import StageStatus

MAX_REFUSALS_SHOWN = 5  # the report has them all

Kind = TypeVar("Kind", bound=Manifest)


class StageResult(Shown):
    """How one stage went."""

    reused: bool
    seconds: float
    path: str  # the folder of the stage's artifact

    def show(self, out: Console) -> None:
        out.print(self.path)


class RunResult(DataSummary, Shown):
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
    distillation: dict[str, Measured] = {}  # noqa: RUF012  # the "teacher" and the "student" of the preset `small`
    data: list[str] = Field([], exclude=True)
    seconds: float = Field(0, exclude=True)  # that the caller waited

    def __fspath__(self) -> str:
        """So that a result can be given as a MODEL."""
        return self.model

    def timed(self, started: float) -> Self:
        return self.model_copy(update={"seconds": time.monotonic() - started})

    def show(self, out: Console) -> None:
        out.print()
        if self.cut_short and self.blessed:  # a refusal begins with it
            out.print(self.cut_short, style="bold yellow")
        style = "bold green" if self.blessed else "bold yellow"
        out.print(f"{printable(self._verdict())} ({duration(self.seconds)})", style=style)
        for reason in self.refusals[1:MAX_REFUSALS_SHOWN]:  # the verdict holds the first
            print_row(out, "Also", reason)
        splits = ", ".join(f"{count} {name}" for name, count in self.splits.items())
        print_row(out, "Data", f"{splits}; split: {self.split_origin}")
        if counts := Counter(finding.action for finding in self.findings):
            actions = ", ".join(f"{count} {action}" for action, count in counts.items())
            print_row(out, "Findings", f"{actions} (see the report)")
        for warning in score_warnings(self.findings):
            print_row(out, "Warning", warning, "yellow")
        print_scores(out, self.metric, self.metrics, self.intervals, self.leaked)
        for role, measured in self.distillation.items():
            print_row(out, role.capitalize(), str(measured))
        for comparison in self.comparisons:
            _print_comparison(out, comparison, self.metric)
        print_row(out, "Model", nearby(self.model))
        print_row(out, "Report", nearby(self.report))
        print_row(out, "Next", shlex.join(["shardline", *self._next_command()]), "cyan")
        for piece in self.advice:
            print_row(out, "Advice", piece.message)

    def _verdict(self) -> str:
        if not self.blessed:
            verdict = f"Not published: {self.refusals[0]}"
        elif self.published:
            verdict = f"Published version {self.version} of {self.name}"
        elif self.version is None:
            verdict = "Not published: the gate blesses the best trial, so add --publish to publish it"
        else:
            verdict = f"Nothing to publish: this model is version {self.version} of {self.name}"
        if self.serving_version and self.version != self.serving_version:
            verdict += f"; version {self.serving_version} is being served"
        return verdict

    def _next_command(self) -> list[str]:
        """Try a blessed model. Compare a refused one with earlier runs if it has learned; else see the labels."""
        if self.blessed:
            return ["predict", nearby(self.model), self._image_to_try(), "--draw", "predictions"]
        score = self.metrics["eval"][self.metric] or 0
        if self.comparisons and score >= self.min_score:
            root = os.path.dirname(os.path.dirname(self.stages["evaluator"].path))
            return ["runs", "--root", nearby(root), "--name", self.name]
        return ["check", *map(nearby, self.data), "--sheet", "labels.html"]

    def _image_to_try(self) -> str:
        """An eval image's path, or a placeholder if it is inside a zip or a record, or its list was cleaned away."""
        listing = storage.join(self.stages["example_gen"].path, EXAMPLES_FILE)
        if not storage.is_file(listing):
            return "IMAGE"
        source = next(example.source for example in read_examples(listing) if example.split == "eval")
        return "IMAGE" if source.member or source.feature else nearby(source.location)


def _print_comparison(out: Console, comparison: Comparison, metric: str) -> None:
    title = comparison.role.capitalize()
    for name, change in comparison.overall.by_metric(metric).items():
        if not change.interval:
            continue
        low, high = change.interval
        parts = [
            f"{name} {figure(change.candidate)} against {figure(change.published)} for version {comparison.version}",
            f"95% interval of the change {low:+.3f} to {high:+.3f}",
        ]
        if change.outcome == "chance":
            parts.append("the drop is past gate.tolerance, but may be chance")
        print_row(out, title, "; ".join(parts))
        title = ""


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
        distillation=evaluation.distillation,
        data=[request.data, *request.settings.data.more],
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
