"""The Pusher's executor."""

from shardline.components.base.stage import Stage
from shardline.core.errors import ShardlineError
from shardline.core.storage.checksums import damage
from shardline.evaluation.leaders import leading_versions
from shardline.evaluation.unseen import unseen_splits
from shardline.models.card import read_card
from shardline.store.cleaning import clean
from shardline.store.integrity.versions import mend_versions, reading, restore_or_warn
from shardline.store.manifests import (
    MANIFEST,
    REPORT,
    SERVING_FOLDER,
    Evaluation,
    Examples,
    Push,
    Records,
    TrainerManifest,
    Verdict,
)
from shardline.store.versions import Version, Versions


def execute(stage: Stage) -> Push:
    """Publish a blessed model as the name's next version, and apply the retention.

    Reads:
        The Evaluator's artifact, ExampleGen's manifest, and the name's versions, under their lock.
    Writes:
        The reservation `names/<name>/versions/<version>.json`, and then the model to `serving/<name>/<version>/`.
        If it applies the gate again, a report with that verdict to `runs/<id>/`.
        If `retention.runs` is set, it also removes the name's old runs and versions, and what only they needed.
    Decides:
        Whether to publish. It does not if the model is not blessed or has been published before. If the baselines or
        the served ids have changed since the evaluation, it applies the gate again, and that verdict is final.
    """
    request = stage.request
    evaluation = stage.input(Evaluation)
    verdict = Verdict(blessed=evaluation.blessed, refusals=evaluation.refusals, comparisons=evaluation.comparisons)
    report = None
    versions = Versions(request.root, request.name)
    with versions.locked():
        mend_versions(request.root, request.name, stage.progress)
        number = versions.number_of(evaluation.model)
        serving = versions.serving
        stage.reused = number is not None
        if number is not None and number in versions.retained and number not in versions.baselines:
            restore_or_warn(versions, number, stage.progress)  # the result names it, and no other stage has checked it
        if verdict.blessed and not stage.reused:
            if fault := damage(evaluation.path(request.root), evaluation.files):
                raise ShardlineError(f"{fault}, so nothing was published. Run the pipeline again.")
            examples = Examples.read(request.root.artifact(Examples.stage, evaluation.examples, MANIFEST))
            if _is_outdated(evaluation, examples, versions):
                with reading(evaluation, versions, versions.baselines, stage.progress):
                    verdict = _gate_again(stage, examples, versions)
                report = _report_again(stage, examples, verdict)
            if verdict.blessed:
                reservation = _reservation(stage, examples, verdict, versions)
                number = versions.publish(evaluation.path(request.root, SERVING_FOLDER), reservation)
                serving = number
    _apply_retention(stage)
    return Push(
        **dict(verdict),
        published=verdict.blessed and not stage.reused,
        key=evaluation.key,
        seconds=stage.seconds,
        version=number,
        serving_version=serving,
        name=request.name,
        report=report,
    )


def hold_back(stage: Stage) -> Push:
    """End a run that was not asked to publish, with the Evaluator's verdict."""
    evaluation = stage.input(Evaluation)
    versions = Versions(stage.request.root, stage.request.name)
    stage.progress.note("not asked to publish")
    return Push(
        blessed=evaluation.blessed,
        refusals=evaluation.refusals,
        comparisons=evaluation.comparisons,
        published=False,
        key=evaluation.key,
        version=versions.number_of(evaluation.model),
        serving_version=versions.serving,
        name=stage.request.name,
    )


def _is_outdated(evaluation: Evaluation, examples: Examples, versions: Versions) -> bool:
    """Whether another run or a rollback has changed what the gate has to compare with."""
    return versions.baseline_models != evaluation.baselines or bool(versions.label_conflict(examples.labels))


def _gate_again(stage: Stage, examples: Examples, versions: Versions) -> Verdict:
    stage.progress.note(f"version {versions.serving} is being served by now, so the gate runs again")
    # These are slow to import, and a push otherwise does without them.
    from shardline.evaluation.gate import Candidate, judge
    from shardline.evaluation.predicting import Predictor
    from shardline.tasks import TASKS

    root = stage.request.root
    evaluation = stage.input(Evaluation)
    saved_model = evaluation.path(root, SERVING_FOLDER)
    dataset = examples.load(root)
    splits, _ = unseen_splits(dataset, saved_model)
    held_out = splits["eval"]
    predictor = Predictor(root, evaluation.model, saved_model, stage.progress)
    matches = TASKS[dataset.task].match(held_out, predictor.predict(held_out, "scoring"), dataset.labels)
    score = evaluation.metrics["eval"][evaluation.metric]
    candidate = Candidate(predictor, dataset, matches, score, evaluation.cut_short)
    return judge(candidate, stage.request.settings.gate, evaluation.min_score, versions, stage.progress)


def _report_again(stage: Stage, examples: Examples, verdict: Verdict) -> str | None:
    """The Evaluator's artifact never changes, so the run gets a report of its own. Returns its path below the root."""
    from shardline.evaluation.report.page import Gating, copy_with_verdict
    from shardline.tasks import TASKS

    request = stage.request
    evaluation = stage.input(Evaluation)
    gate = request.settings.gate.model_copy(update={"min_score": evaluation.min_score})
    gating = Gating(TASKS[examples.summary.task], evaluation.metrics["eval"][evaluation.metric], gate, verdict)
    location = request.root.run(request.run_id, REPORT)
    if not copy_with_verdict(evaluation.path(request.root, REPORT), location, gating):
        return None
    return request.root.below(location)


def _reservation(stage: Stage, examples: Examples, verdict: Verdict, versions: Versions) -> Version:
    root = stage.request.root
    evaluation = stage.input(Evaluation)
    artifacts = [
        root.artifact(Examples.stage, examples.key),
        root.artifact(Records.stage, evaluation.records),
        root.artifact(TrainerManifest.stage, evaluation.model),
        root.artifact(Evaluation.stage, evaluation.key),
    ]
    trained_on = read_card(evaluation.path(root, SERVING_FOLDER)).records
    if trained_on not in ("", evaluation.records):  # a student's own, on which an export is calibrated
        artifacts.append(root.artifact(Records.stage, trained_on))
    return Version(
        model=evaluation.model,
        artifacts=[root.below(artifact) for artifact in artifacts],
        baselines=evaluation.baselines,
        best=_best_model(evaluation.model, verdict, versions),
        leaders=[versions.retained[number].model for number in leading_versions(verdict.comparisons)],
        run_id=stage.request.run_id,
        labels=examples.labels,
        images=examples.summary.images,
        counts=examples.counts,
    )


def _best_model(candidate: str, verdict: Verdict, versions: Versions) -> str:
    """The Trainer's key of the model with the highest score so far. The candidate wins a tie."""
    for comparison in verdict.comparisons:
        if comparison.version == versions.best and comparison.overall.drop > 0:
            return versions.retained[comparison.version].model
    return candidate


def _apply_retention(stage: Stage) -> None:
    request = stage.request
    retention = request.settings.retention
    if not retention.runs:
        return
    try:
        cleaned = clean(request.root, request.name, retention.runs, retention.versions)
        stage.progress.note(f"retention freed {cleaned.bytes / 1e6:.1f} MB")
    except (ShardlineError, OSError) as error:  # publishing has succeeded, and the next run cleans again
        stage.progress.note(f"warning: nothing was cleaned: {error}")
