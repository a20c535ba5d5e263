"""Measure a student beside its teacher."""

from shardline.components.base.stage import Stage, finished
from shardline.core import storage
from shardline.dataset.limits import MB
from shardline.evaluation.assessment import Assessment
from shardline.evaluation.latency import latencies_ms
from shardline.evaluation.predicting import Predictor
from shardline.models.card import read_card
from shardline.store.manifests import MANIFEST, SERVING_FOLDER, Advice, Measured, Records, TrainerManifest, Verdict
from shardline.store.versions import Versions


def teacher_and_student(stage: Stage, assessment: Assessment) -> dict[str, Measured]:
    """`assessment` is the student's. Nothing for a model that had no teacher, or whose teacher has been lost since."""
    root = stage.request.root
    student = stage.input(TrainerManifest)
    if stage.request.settings.preset != "small":
        return {}
    teacher_key = Records.read(root.artifact(Records.stage, student.records, MANIFEST)).teacher
    teacher, _ = finished(TrainerManifest, stage.use(root.artifact(TrainerManifest.stage, teacher_key)))
    if teacher is None:
        return {}

    task = assessment.task
    held_out = assessment.splits[0]
    folders = [model.path(root, SERVING_FOLDER) for model in (teacher, student)]
    predictor = Predictor(
        root, teacher.key, folders[0], stage.progress, stage.request.settings.train.disk_budget_mb * MB
    )
    predictions = predictor.predict(held_out.examples, "scoring the teacher")
    scores = [task.score(held_out.examples, predictions, assessment.labels), held_out.scores]
    stage.progress.start("timing both", 0)
    latencies = latencies_ms(folders, held_out.examples[0])
    return {
        role: Measured(
            name=model.name,
            metrics={name: scored.overall[name] for name in task.shown_metrics},
            bytes=sum(file.size for file in storage.list_files(folder)),
            latency_ms=latency,
        )
        for role, model, folder, scored, latency in zip(
            ("teacher", "student"), (teacher, student), folders, scores, latencies, strict=True
        )
    }


def own_name_advice(stage: Stage, verdict: Verdict, versions: Versions | None) -> list[Advice]:
    """For a student that lost to a large model. The gate cannot know that the user would give score for speed."""
    if stage.request.settings.preset != "small" or versions is None:
        return []
    lost_to = [each.version for each in verdict.comparisons if not all(d.passed for d in [each.overall, *each.classes])]
    if not any(read_card(versions.folder(number)).settings.get("preset") != "small" for number in lost_to):
        return []
    fix = f"To serve it beside that one, run again with `--name {stage.request.name}-small`"
    return [Advice(kind="own_name", message=f"The small model lost to a larger one. {fix}.")]
