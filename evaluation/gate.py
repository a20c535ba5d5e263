"""Whether a candidate may replace what is served. The Evaluator asks, and the Pusher again if serving has moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardline.core.data.dataset import Dataset, Example
from shardline.core.progress import Progress
from shardline.core.settings.schema import GateSettings
from shardline.core.text.strings import quoted
from shardline.core.text.wording import figure
from shardline.evaluation.comparison import differences
from shardline.store.manifests import Comparison, Verdict
from shardline.store.versions import Versions
from shardline.vision.models.lineage import trained_on
from shardline.vision.serving.inference import load_predictor, predict_examples
from shardline.vision.tasks import TASKS
from shardline.vision.tasks.scores import Prediction


@dataclass(frozen=True)
class Candidate:
    model: str  # the SavedModel's folder
    dataset: Dataset
    examples: Sequence[Example]  # of the eval split
    predictions: Sequence[Prediction]
    score: float | None


def judge(
    candidate: Candidate, gate: GateSettings, min_score: float, versions: Versions | None, progress: Progress
) -> Verdict:
    """Without `versions`, by `min_score` alone."""
    task, labels, refusals = TASKS[candidate.dataset.task], candidate.dataset.labels, []
    if (candidate.score or 0) < min_score:
        refusals.append(f"eval {task.metric} {figure(candidate.score)} is below gate.min_score {min_score:g}")
    comparisons = []
    if versions and (moved := versions.moved_id(labels)):  # another run has published a new class meanwhile
        refusals.append(f"{moved}; run again to number the classes anew")
    elif versions:
        comparisons = [_compare(candidate, gate, versions, number, progress) for number in versions.rivals]
    refusals += [
        reason for comparison in comparisons for reason in _reasons(comparison, task.metric, task.class_metric)
    ]
    return Verdict(blessed=not refusals, refusals=refusals, comparisons=comparisons)


def _compare(
    candidate: Candidate, gate: GateSettings, versions: Versions, number: int, progress: Progress
) -> Comparison:
    rival, dataset = versions.folder(number), candidate.dataset
    seen = trained_on(candidate.model) | trained_on(rival)
    fair = [index for index, example in enumerate(candidate.examples) if example.md5 not in seen]
    examples, ours = [candidate.examples[i] for i in fair], [candidate.predictions[i] for i in fair]
    progress.start(f"scoring version {number}", len(examples))
    theirs = predict_examples(load_predictor(rival), examples, progress)
    # A class that only the candidate knows would be a gain that hides losses.
    shared = {i: name for i, name in dataset.labels.items() if i in versions.retained[number].labels}
    overall, *classes = differences(TASKS[dataset.task], examples, ours, theirs, shared, gate)
    return Comparison(
        version=number,
        role="serving" if number == versions.serving else "best",
        images=len(examples),
        left_out=len(dataset.split("eval")) - len(examples),
        overall=overall,
        classes=classes,
    )


def _reasons(comparison: Comparison, metric: str, class_metric: str) -> Iterator[str]:
    rival = f"the {comparison.role} version {comparison.version}"
    for row in (comparison.overall, *comparison.classes):
        if row.passed:
            continue
        if not row.count:
            yield f"no eval image is new to both it and {rival}; label more images, or set gate.tolerance=1"
            continue
        what, setting = (
            (f"{class_metric} of {quoted(row.label)}", "class_tolerance") if row.label else (metric, "tolerance")
        )
        figures = f"{figure(row.candidate)} against {figure(row.published)} for {rival}"
        yield f"{what} is {figures}, a drop of more than gate.{setting} {row.tolerance:g}"
