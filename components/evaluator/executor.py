from typing import Any

from shardline.components.base.stage import Stage
from shardline.core import storage
from shardline.evaluation.unseen import unseen_splits
from shardline.store.keys import evaluation_key
from shardline.store.manifests import REPORT, SERVING_FOLDER, Evaluation, Examples, Model, Records
from shardline.store.root import Root
from shardline.store.versions import Versions
from shardline.vision.models.card import read_card


def execute(stage: Stage) -> Evaluation:
    request, examples, model = stage.request, stage.input(Examples), stage.input(Model)
    versions = Versions(request.root, request.name)
    # A model that has been published keeps its verdict, whatever has been published or rolled back since.
    number = versions.number_of(model.key)
    rivals = versions.published[number].rivals if number else versions.rival_models
    key = evaluation_key(model.key, examples.fingerprint, examples.summary, request.settings, request.name, rivals)
    return stage.produce(Evaluation, key, lambda folder: _evaluate(stage, folder, None if number else versions, rivals))


def _evaluate(stage: Stage, folder: str, versions: Versions | None, rivals: list[str]) -> Evaluation:
    for rival in map(versions.folder, versions.rivals) if versions else ():
        stage.use(rival)
    stage.progress.start("loading TensorFlow", 0)
    from shardline.evaluation.assessment import assess
    from shardline.evaluation.gate import Candidate, judge
    from shardline.evaluation.report.page import RunFacts, write_report
    from shardline.vision.tasks import TASKS

    request, examples, records, model = stage.request, stage.input(Examples), stage.input(Records), stage.input(Model)
    dataset, trained = examples.load(request.root), model.path(request.root, SERVING_FOLDER)
    task, (splits, findings) = TASKS[dataset.task], unseen_splits(dataset, trained)
    for finding in findings:
        stage.progress.note(f"warning: {finding.message}")
    assessment = assess(trained, task, dataset.labels, splits, stage.progress)
    min_score = request.settings.gate.min_score
    min_score = task.least_score(splits["eval"]) if min_score is None else min_score
    score = assessment.metrics["eval"][task.metric]
    candidate = Candidate(trained, dataset, splits["eval"], assessment.splits[0].predictions, score)
    verdict = judge(candidate, request.settings.gate, min_score, versions, stage.progress)

    # The Trainer's artifact is complete and never changes, so the thresholds go with a copy.
    card = read_card(trained).model_copy(update={"thresholds": assessment.thresholds, "examples": examples.key})
    storage.copy_folder(trained, storage.join(folder, SERVING_FOLDER))
    card.attach(storage.join(folder, SERVING_FOLDER))
    storage.write_bytes(storage.join(folder, "BLESSED" if verdict.blessed else "NOT_BLESSED"), b"")

    seconds = {"ExampleGen": examples.seconds, "Transform": records.seconds, "Trainer": model.seconds}
    run = RunFacts(verdict, min_score, model, seconds | {"Evaluator": stage.seconds})
    data = examples.summary.model_copy(update={"findings": examples.summary.findings + records.findings + findings})
    write_report(storage.join(folder, REPORT), request.name, assessment, data, card, run)
    return Evaluation(
        **dict(verdict),
        examples=examples.key,
        records=records.key,
        model=model.key,
        rivals=rivals,
        metric=task.metric,
        metrics=assessment.metrics,
        per_class=assessment.per_class,
        min_score=min_score,
    )


def show_in_kfp(evaluation: Evaluation, root: Root, metrics: Any, report: Any) -> None:
    for split, figures in evaluation.metrics.items():
        for name, value in figures.items():
            if value is not None:
                metrics.log_metric(f"{split}_{name}", value)
    metrics.log_metric("blessed", int(evaluation.blessed))
    storage.copy_file(evaluation.path(root, REPORT), report.path)
