from typing import Any

from shardline.components.manifests import REPORT, SERVING_FOLDER, Evaluation, Examples, Model, Records
from shardline.components.stage import Stage
from shardline.core import storage
from shardline.core.root import Root
from shardline.core.stored import content_key
from shardline.vision.card import read_card


def execute(stage: Stage) -> Evaluation:
    examples, model = stage.input(Examples), stage.input(Model)
    key = content_key(
        model.key, examples.fingerprint, examples.summary.model_dump(), stage.request.settings.gate, stage.request.name
    )
    return stage.produce(Evaluation, key, lambda folder: _evaluate(stage, folder))


def _evaluate(stage: Stage, folder: str) -> Evaluation:
    stage.progress.start("loading TensorFlow", 0)
    from shardline.components.evaluator.assessment import assess
    from shardline.components.evaluator.report import RunFacts, write_report
    from shardline.vision.tasks import TASKS

    request, examples, records, model = stage.request, stage.input(Examples), stage.input(Records), stage.input(Model)
    dataset, trained = examples.load(request.root), model.path(request.root, SERVING_FOLDER)
    task, splits = TASKS[dataset.task], {name: dataset.split(name) for name in ("eval", "test") if dataset.split(name)}
    assessment = assess(trained, task, dataset.labels, splits, stage.progress)
    min_score, score = request.settings.gate.min_score, assessment.metrics["eval"][task.metric]
    min_score = task.least_score(splits["eval"]) if min_score is None else min_score
    blessed = (score or 0) >= min_score

    # The Trainer's artifact is complete and never changes, so the thresholds go with a copy.
    card = read_card(trained).model_copy(update={"thresholds": assessment.thresholds, "examples": examples.key})
    storage.copy_folder(trained, storage.join(folder, SERVING_FOLDER))
    card.attach(storage.join(folder, SERVING_FOLDER))
    storage.write_bytes(storage.join(folder, "BLESSED" if blessed else "NOT_BLESSED"), b"")

    seconds = {"ExampleGen": examples.seconds, "Transform": records.seconds, "Trainer": model.seconds}
    run = RunFacts(blessed, min_score, model, seconds | {"Evaluator": stage.seconds})
    data = examples.summary.model_copy(update={"findings": examples.summary.findings + records.findings})
    write_report(storage.join(folder, REPORT), request.name, assessment, data, card, run)
    return Evaluation(
        model=model.key,
        metric=task.metric,
        metrics=assessment.metrics,
        per_class=assessment.per_class,
        min_score=min_score,
        blessed=blessed,
    )


def show_in_kfp(evaluation: Evaluation, root: Root, metrics: Any, report: Any) -> None:
    for split, figures in evaluation.metrics.items():
        for name, value in figures.items():
            if value is not None:
                metrics.log_metric(f"{split}_{name}", value)
    metrics.log_metric("blessed", int(evaluation.blessed))
    storage.copy_file(evaluation.path(root, REPORT), report.path)
