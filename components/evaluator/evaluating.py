"""Fill the Evaluator's artifact: score the model, ask the gate, and write the report."""

from typing import Any

from shardline.components.base.stage import Stage
from shardline.components.evaluator.distillation import own_name_advice, teacher_and_student
from shardline.core import storage
from shardline.core.data.dataset import DataSummary, Finding
from shardline.core.settings.schema import GateSettings
from shardline.dataset.limits import MB
from shardline.evaluation.advice import advise
from shardline.evaluation.advice.training import POOR_SCORE, Training
from shardline.evaluation.assessment import all_examples, assess, score_on_training_images
from shardline.evaluation.gate import Candidate, judge
from shardline.evaluation.predicting import Predictor
from shardline.evaluation.report.page import Gating, RunFacts, write_report
from shardline.evaluation.unseen import unseen_splits
from shardline.models.card import ModelCard, read_card
from shardline.models.familiarity import unfamiliar_above
from shardline.store.manifests import REPORT, SERVING_FOLDER, Evaluation, Examples, Records, TrainerManifest
from shardline.store.versions import Versions
from shardline.tasks import TASKS


def evaluate(stage: Stage, folder: str, versions: Versions | None, baseline_models: list[str]) -> Evaluation:
    """The model is compared with the baselines of `versions`, if it is given. `baseline_models` is only recorded."""
    request = stage.request
    gate = request.settings.gate
    examples = stage.input(Examples)
    model = stage.input(TrainerManifest)
    dataset = examples.load(request.root)
    saved_model = model.path(request.root, SERVING_FOLDER)
    task = TASKS[dataset.task]

    splits, findings = unseen_splits(dataset, saved_model)
    for finding in findings:
        stage.progress.note(f"warning: {finding.message}")
    feature_budget = request.settings.train.disk_budget_mb * MB
    predictor = Predictor(request.root, model.key, saved_model, stage.progress, feature_budget)
    predictions = predictor.predict(all_examples(splits), "scoring")
    assessment = assess(task, dataset.labels, splits, predictions)
    score = assessment.metrics["eval"][task.metric]

    # This tells a model that has learned its images by heart from one that has not learned. A good one is neither.
    train_score = None
    if score is not None and score < POOR_SCORE:
        train_score = score_on_training_images(predictor, dataset)

    min_score = task.least_score(splits["eval"]) if gate.min_score is None else gate.min_score
    matches = assessment.splits[0].matches  # eval comes first
    candidate = Candidate(predictor, dataset, matches, score, model.cut_short)
    verdict = judge(candidate, gate, min_score, versions, stage.progress)
    applied_gate = gate.model_copy(update={"min_score": min_score})

    learned = {
        "thresholds": assessment.thresholds,
        "unfamiliar_above": unfamiliar_above(predictions[: len(splits["eval"])]),
        "class_counts": dict(dataset.class_counts()["train"]),
        "examples": examples.key,
    }
    card = _copy_with_card(saved_model, storage.join(folder, SERVING_FOLDER), learned, gate)
    advice = advise(assessment, card.spec, Training(model, card.settings, train_score))
    advice = own_name_advice(stage, verdict, versions) + advice
    distillation = teacher_and_student(stage, assessment)

    storage.write_bytes(storage.join(folder, "BLESSED" if verdict.blessed else "NOT_BLESSED"), b"")
    summary = _summary_with_all_findings(stage, findings)
    facts = RunFacts(Gating(task, score, applied_gate, verdict), model, _seconds_by_stage(stage))
    write_report(storage.join(folder, REPORT), request.name, assessment, summary, card, advice, facts)
    return Evaluation(
        **dict(verdict),
        examples=examples.key,
        records=stage.input(Records).key,
        model=model.key,
        baselines=baseline_models,
        metric=task.metric,
        metrics=assessment.metrics,
        per_class=assessment.per_class,
        min_score=min_score,
        intervals=assessment.intervals,
        advice=advice,
        cut_short=model.cut_short,
        distillation=distillation,
    )


def _copy_with_card(saved_model: str, target: str, learned: dict[str, Any], gate: GateSettings) -> ModelCard:
    """The Trainer's artifact is complete and never changes, so the thresholds go into the card of a copy."""
    card = read_card(saved_model)
    settings = card.settings | {"gate": gate.model_dump(mode="json")}  # they may have changed since it was trained
    card = card.model_copy(update=learned | {"settings": settings})
    storage.copy_folder(saved_model, target)
    card.attach(target)
    return card


def _summary_with_all_findings(stage: Stage, own_findings: list[Finding]) -> DataSummary:
    summary = stage.input(Examples).summary
    findings = summary.findings + stage.input(Records).findings + own_findings
    return summary.model_copy(update={"findings": findings})


def _seconds_by_stage(stage: Stage) -> dict[str, float]:
    return {
        "ExampleGen": stage.input(Examples).seconds,
        "Transform": stage.input(Records).seconds,
        "Trainer": stage.input(TrainerManifest).seconds,
        "Evaluator": stage.seconds,
    }
