"""The few lines that end a run."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping

from rich.text import Text

from shardline.cli.common import out
from shardline.components.manifests import EXAMPLES_FILE, Figures
from shardline.core import storage
from shardline.core.dataset import read_examples
from shardline.core.text import printable
from shardline.core.wording import duration, figure
from shardline.pipelines import RunResult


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
        score = figure(result.metrics["eval"][result.metric])
        verdict = f"Not published: eval {result.metric} {score} is below gate.min_score {result.min_score:g}"
    elif result.stages["trainer"].reused and result.stages["evaluator"].reused:
        verdict = f"Nothing changed: this model is version {result.version} of {result.name}"
    else:
        verdict = f"Published version {result.version} of {result.name}"
    if result.blessed and result.version != result.serving_version:
        verdict += f"; version {result.serving_version} is being served"
    out.print(f"\n{verdict} ({duration(seconds)})", style="bold green" if result.blessed else "bold yellow")
    splits = ", ".join(f"{count} {name}" for name, count in result.splits.items())
    print_row("Data", f"{splits}; split: {result.split_origin}")
    if result.findings:
        counts = Counter(finding.action for finding in result.findings)
        print_row("Findings", ", ".join(f"{count} {action}" for action, count in counts.items()) + " (see the report)")
    print_scores(result.metrics, result.metric, result.leaked)
    print_row("Model", nearby(result.model))
    print_row("Report", nearby(result.report))
    if result.blessed:
        command = ["shardline", "predict", nearby(result.model), _picture_to_try(result), "--draw", "predictions"]
    else:
        command = ["shardline", "check", nearby(data), "--sheet", "labels.html"]
    print_row("Next", shlex.join(command), "cyan")
