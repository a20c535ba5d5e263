"""The gate: whether a candidate may replace the model that is served.

The Evaluator applies it. The Pusher applies it again if the baselines have changed since.
"""

from dataclasses import dataclass

from shardline.core.data.dataset import Dataset
from shardline.core.progress import Progress
from shardline.core.settings.schema import GateSettings
from shardline.core.text.display import figure, quoted
from shardline.evaluation.comparison import differences
from shardline.evaluation.new_classes import unlearned_classes
from shardline.evaluation.predicting import Predictor
from shardline.evaluation.regressions import REFUSED
from shardline.models.lineage import seen_among, trained_on
from shardline.store.manifests import Comparison, Difference, Verdict
from shardline.store.versions import Versions
from shardline.tasks import TASKS
from shardline.tasks.matches import Matches
from shardline.tasks.task import Task


@dataclass(frozen=True)
class Candidate:
    """A newly trained model, with its matches and its score on the eval split."""

    predictor: Predictor
    dataset: Dataset
    matches: Matches
    score: float | None
    cut_short: str  # what a time limit left of its training, if it left steps out


def judge(
    candidate: Candidate, gate: GateSettings, min_score: float, versions: Versions | None, progress: Progress
) -> Verdict:
    """Bless the candidate if it reaches `min_score`, has learned its new classes, and has no loss that is refused.

    Without `versions`, only `min_score` counts.
    """
    task = TASKS[candidate.dataset.task]
    refusals = []
    if (candidate.score or 0) < min_score:
        refusals.append(f"eval {task.metric} {figure(candidate.score)} is below gate.min_score {min_score:g}")

    comparisons = []
    if versions and versions.serving:
        if conflict := versions.label_conflict(candidate.dataset.labels):  # another run has published a new class
            refusals.append(f"{conflict}; run again to number the classes anew")
        else:
            served = versions.retained[versions.serving]
            refusals += unlearned_classes(candidate.dataset, candidate.matches, candidate.predictor, served, min_score)
            comparisons = [_compare(candidate, gate, versions, number, progress) for number in versions.baselines]

    for comparison in comparisons:
        for difference in (comparison.overall, *comparison.classes):
            if not difference.passed:
                refusals.append(_refusal(task, comparison, difference))
    if refusals and candidate.cut_short:  # the likeliest cause
        refusals[0] = f"{candidate.cut_short}, and {refusals[0]}"
    return Verdict(blessed=not refusals, refusals=refusals, comparisons=comparisons)


def _compare(
    candidate: Candidate, gate: GateSettings, versions: Versions, number: int, progress: Progress
) -> Comparison:
    """Score the candidate and version `number` on the eval images that neither has trained on."""
    baseline = versions.folder(number)
    dataset = candidate.dataset
    seen = seen_among(candidate.matches.examples, trained_on(baseline) | trained_on(candidate.predictor.saved_model))
    unseen = [index for index, example in enumerate(candidate.matches.examples) if example.md5 not in seen]
    examples = [candidate.matches.examples[index] for index in unseen]

    predictor = Predictor(versions.root, versions.retained[number].model, baseline, progress)
    baseline_predictions = predictor.predict(examples, f"scoring version {number}")

    # A class that only the candidate knows would be a gain that hides losses.
    baseline_labels = versions.retained[number].labels
    shared_labels = {class_id: name for class_id, name in dataset.labels.items() if class_id in baseline_labels}
    task = TASKS[dataset.task]
    candidate_contributions = candidate.matches.contributions_within(unseen, shared_labels)
    baseline_contributions = task.match(examples, baseline_predictions, shared_labels).contributions
    overall, *classes = differences(
        task, examples, candidate_contributions, baseline_contributions, shared_labels, gate
    )
    return Comparison(
        version=number,
        role="serving" if number == versions.serving else "best" if number == versions.best else "earlier",
        images=len(examples),
        left_out=len(dataset.split("eval")) - len(examples),
        overall=overall,
        classes=classes,
    )


def _refusal(task: Task, comparison: Comparison, difference: Difference) -> str:
    """Say for people why this difference did not pass."""
    baseline = f"the {comparison.role} version {comparison.version}"
    if not difference.count:
        return f"no eval image is new to both it and {baseline}; label more images, or set gate.tolerance=1"
    changes = difference.by_metric(task.class_metric if difference.label else task.metric)
    metric, change = next((name, change) for name, change in changes.items() if change.outcome in REFUSED)
    setting = "gate.tolerance"
    if difference.label:
        metric = f"{metric} of {quoted(difference.label)}"
        setting = "gate.class_tolerance"
    figures = f"{figure(change.candidate)} against {figure(change.published)} for {baseline}"
    refusal = f"{metric} is {figures}, a drop of more than {setting} {difference.tolerance:g}"
    if change.outcome == "large_loss":
        return f"{refusal}; the eval split is too small to rule out chance, but the drop is too large to risk"
    return f"{refusal} that chance does not explain"
