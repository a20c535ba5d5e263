"""The few lines that end a run."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping

from rich.text import Text

from shardline import RunResult
from shardline.cli.common import out
from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.text.display import duration, figure, printable
from shardline.evaluation.score_warnings import score_warnings
from shardline.store.manifests import EXAMPLES_FILE, Advice, Comparison, Figures, Intervals

MAX_REFUSALS_SHOWN = 5  # the report has them all


def nearby(location: str) -> str:
    """A path as short as it can be typed from here."""
    return location.removeprefix(os.getcwd() + os.sep)


def print_row(title: str, text: str, style: str = "") -> None:
    out.print(Text.assemble((f"  {title:<9}", "bold"), (printable(text), style)))


def print_scores(
    metrics: Mapping[str, Figures], intervals: Mapping[str, Intervals], metric: str, leaked: Mapping[str, int]
) -> None:
    """One row for each split, with the gate's `metric` first."""
    for split, figures in metrics.items():
        parts = []
        for name in sorted(figures, key=lambda name: name != metric):
            part = f"{name} {figure(figures[name])}"
            if interval := intervals.get(split, {}).get(name):
                low, high = interval
                explanation = "95% interval " if name == metric else ""
                part += f" ({explanation}{figure(low)}–{figure(high)})"
            parts.append(part)
        if leaked.get(split):
            parts.append(f"(flattered: train holds a near copy of {leaked[split]} of its images)")
        print_row(split.capitalize(), "   ".join(parts))


def print_advice(advice: list[Advice]) -> None:
    for piece in advice:
        print_row("Advice", piece.message)


def print_summary(result: RunResult, data: list[str], seconds: float) -> None:
    style = "bold green" if result.blessed else "bold yellow"
    out.print()
    if result.cut_short and result.blessed:  # a refusal begins with it
        out.print(result.cut_short, style="bold yellow")
    out.print(f"{printable(_verdict(result))} ({duration(seconds)})", style=style)
    for reason in result.refusals[1:MAX_REFUSALS_SHOWN]:  # the verdict holds the first
        print_row("Also", reason)
    _print_data(result)
    for warning in score_warnings(result.findings):
        print_row("Warning", warning, "yellow")
    print_scores(result.metrics, result.intervals, result.metric, result.leaked)
    for comparison in result.comparisons:
        _print_comparison(comparison, result.metric)
    print_row("Model", nearby(result.model))
    print_row("Report", nearby(result.report))
    print_row("Next", shlex.join(_next_command(result, data)), "cyan")
    print_advice(result.advice)


def _verdict(result: RunResult) -> str:
    if not result.blessed:
        verdict = f"Not published: {result.refusals[0]}"
    elif result.published:
        verdict = f"Published version {result.version} of {result.name}"
    elif result.version is None:
        verdict = "Not published: the gate blesses the best trial, so add --publish to publish it"
    else:
        verdict = f"Nothing to publish: this model is version {result.version} of {result.name}"
    if result.serving_version and result.version != result.serving_version:
        verdict += f"; version {result.serving_version} is being served"
    return verdict


def _print_data(result: RunResult) -> None:
    splits = ", ".join(f"{count} {name}" for name, count in result.splits.items())
    print_row("Data", f"{splits}; split: {result.split_origin}")
    if result.findings:
        counts = Counter(finding.action for finding in result.findings)
        actions = ", ".join(f"{count} {action}" for action, count in counts.items())
        print_row("Findings", f"{actions} (see the report)")


def _print_comparison(comparison: Comparison, metric: str) -> None:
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
        print_row(title, "; ".join(parts))
        title = ""


def _next_command(result: RunResult, data: list[str]) -> list[str]:
    """Try a blessed model. If a refused one has learned, compare it with earlier runs; if not, look at the labels."""
    if result.blessed:
        return ["shardline", "predict", nearby(result.model), _image_to_try(result), "--draw", "predictions"]
    score = result.metrics["eval"][result.metric] or 0
    if result.comparisons and score >= result.min_score:
        root = os.path.dirname(os.path.dirname(result.stages["evaluator"].path))
        return ["shardline", "runs", "--root", nearby(root), "--name", result.name]
    return ["shardline", "check", *map(nearby, data), "--sheet", "labels.html"]


def _image_to_try(result: RunResult) -> str:
    """The path of an eval image, or a placeholder if that image is inside a zip or a record."""
    examples = read_examples(storage.join(result.stages["example_gen"].path, EXAMPLES_FILE))
    source = next(example.source for example in examples if example.split == "eval")
    if source.member or source.feature:
        return "IMAGE"
    return nearby(source.location)
