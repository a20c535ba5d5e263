"""The Evaluator's executor."""

from typing import Any

from shardline.components.base.stage import Stage
from shardline.core import storage
from shardline.store.integrity.versions import open_versions, reading
from shardline.store.keys import evaluation_key
from shardline.store.manifests import REPORT, Evaluation, Examples, TrainerManifest
from shardline.store.root import Root


def execute(stage: Stage) -> Evaluation:
    """Score the exported model on the original held-out images, and apply the gate.

    Reads:
        The Trainer's SavedModel, the eval and test images that ExampleGen lists, Transform's findings, and the
        baselines: the name's serving version, its best one, and those that lead in a class. Of each model, the
        predictions that the root keeps.
    Writes:
        `evaluator/<key>/` with `report.html`, a copy of the model with its thresholds, and an empty file named
        `BLESSED` or `NOT_BLESSED`. New predictions go to `cache/predictions/`.
    Decides:
        The thresholds, on the eval split, and whether the model is blessed: it has to reach `gate.min_score`, have
        learned its new classes, and show no loss against a baseline that is past a tolerance and beyond chance. A
        model that is not blessed is no failure of the stage. If a model or an image is not as it was recorded, the
        stage fails and keeps no verdict.
    """
    request = stage.request
    examples = stage.input(Examples)
    model = stage.input(TrainerManifest)
    versions = open_versions(request.root, request.name, stage.progress)

    if published_as := versions.number_of(model.key):
        # A model that has been published keeps its verdict, whatever has been published or rolled back since.
        baseline_models = versions.published[published_as].baselines
        compare_with = None
    else:
        baseline_models = versions.baseline_models
        compare_with = versions

    def build(folder: str) -> Evaluation:
        baselines = compare_with.baselines if compare_with else []
        for number in baselines:
            stage.use(versions.folder(number))
        from shardline.components.evaluator.evaluating import evaluate

        with reading(model, versions, baselines, stage.progress):
            return evaluate(stage, folder, compare_with, baseline_models)

    key = evaluation_key(model.key, examples, request.settings, request.name, baseline_models)
    return stage.produce(Evaluation, key, build)


def show_in_kfp(evaluation: Evaluation, root: Root, metrics: Any, report: Any) -> None:
    """Copy the scores and the report into the artifacts that KFP's interface shows."""
    for split, figures in evaluation.metrics.items():
        for name, value in figures.items():
            if value is not None:
                metrics.log_metric(f"{split}_{name}", value)
    metrics.log_metric("blessed", int(evaluation.blessed))
    storage.copy_file(evaluation.path(root, REPORT), report.path)
