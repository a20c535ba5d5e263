"""The few lines that end a run."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping

from rich.text import Text

from shardline.cli.common import out
from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.text.strings import printable
from shardline.core.text.wording import duration, figure
from shardline.pipelines import RunResult
from shardline.store.manifests import EXAMPLES_FILE, Figures

MOST_REASONS = 5  # the report has them all


def nearby(location: str) -> str:
    """A path as short as it can be typed from here."""
    return location.removeprefix(os.getcwd() + os.sep)


def print_row(title: str, text: str, style: str = "") -> None:
    out.print(Text.assemble((f"  {title:<9}", "bold"), (printable(text), style)))


def print_scores(metrics: Mapping[str, Figures], metric: str, leaked: Mapping[str, int]) -> None:
    for split, figures in metrics.items():
        text = "   ".join(f"{name} {figure(figures[name])}" for name in sorted(figures, key=lambda n: n != metric))
        if leaked.get(split):
            text += f"   (flattered: train holds a near copy of {leaked[split]} of its images)"
        print_row(split.capitalize(), text)


def _picture_to_try(result: RunResult) -> str:
    examples = read_examples(storage.join(result.stages["example_gen"].path, EXAMPLES_FILE))
    source = next(example.source for example in examples if example.split == "eval")
    return "PICTURE" if source.member or source.feature else nearby(source.location)


def print_summary(result: RunResult, data: str, seconds: float) -> None:
    if not result.blessed:
        verdict = f"Not published: {result.refusals[0]}"
    elif result.published:
        verdict = f"Published version {result.version} of {result.name}"
    else:
        verdict = f"Nothing to publish: this model is version {result.version} of {result.name}"
    if result.serving_version and (result.version != result.serving_version):
        verdict += f"; version {result.serving_version} is being served"
    out.print(f"\n{printable(verdict)} ({duration(seconds)})", style="bold green" if result.blessed else "bold yellow")
    for reason in result.refusals[1:MOST_REASONS]:
        print_row("Also", reason)
    splits = ", ".join(f"{count} {name}" for name, count in result.splits.items())
    print_row("Data", f"{splits}; split: {result.split_origin}")
    if result.findings:
        counts = Counter(finding.action for finding in result.findings)
        print_row("Findings", ", ".join(f"{count} {action}" for action, count in counts.items()) + " (see the report)")
    print_scores(result.metrics, result.metric, result.leaked)
    for comparison in result.comparisons:
        if (row := comparison.overall).interval:
            figures = f"{figure(row.candidate)} against {figure(row.published)} for version {comparison.version}"
            interval = "{:+.3f} to {:+.3f}".format(*row.interval)
            print_row(comparison.role.capitalize(), f"{result.metric} {figures}; 95% interval of the change {interval}")
    print_row("Model", nearby(result.model))
    print_row("Report", nearby(result.report))
    if result.blessed:
        command = ["shardline", "predict", nearby(result.model), _picture_to_try(result), "--draw", "predictions"]
    elif result.comparisons and (result.metrics["eval"][result.metric] or 0) >= result.min_score:
        root = os.path.dirname(os.path.dirname(result.stages["evaluator"].path))
        command = ["shardline", "runs", "--root", nearby(root), "--name", result.name]
    else:
        command = ["shardline", "check", nearby(data), "--sheet", "labels.html"]
    print_row("Next", shlex.join(command), "cyan")
