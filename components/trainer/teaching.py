"""The first part of the preset `small`: find or train a teacher, and write the records that its student learns from."""

import time
from dataclasses import replace

from shardline.components.base.stage import Stage, finished
from shardline.components.trainer.fast_run import records_of_the_same_data
from shardline.components.trainer.model import trained_model
from shardline.components.trainer.student import for_student, for_teacher
from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.parallel.workers import worker_index
from shardline.core.text.display import figure
from shardline.models.catalog import find_model
from shardline.store.keys import taught_records_key
from shardline.store.manifests import EXAMPLES_FILE, MANIFEST, SERVING_FOLDER, Examples, Records, TrainerManifest
from shardline.store.runs import output_file, read_if_intact
from shardline.tasks import TASKS
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.program_cache import use_program_cache


def after_teaching(stage: Stage) -> Stage:
    """The stage that trains the student, or under another preset the stage as it is."""
    if stage.request.settings.preset != "small":
        return stage
    request = stage.request
    use_program_cache(request.root, request.settings.train)  # before TensorFlow loads
    records = stage.input(Records)
    student = for_student(request, records)
    name = student.settings.model.name or ""
    teacher = _earlier_teacher(stage, name) or _new_teacher(stage)
    examples = Examples.read(output_file(request.root, request.run_id, Examples.stage))  # KFP hands on only the records

    def build(folder: str) -> Records:
        records.require_intact(request.root)
        tpu = find_tpu(request.settings.train)
        stage.progress.start("loading TensorFlow", 0)
        from shardline.training.devices.hardware import find_hardware
        from shardline.training.distillation.records import write_taught_records

        hardware = find_hardware(request.settings.train, tpu)
        model = storage.local_copy(teacher.path(request.root, SERVING_FOLDER))
        unlabelled = examples.load_unlabelled(request.root)
        written = write_taught_records(folder, request.root, records, unlabelled, model, hardware, stage.progress)
        return written.model_copy(update={"teacher": teacher.key, "fingerprint": ""})

    key = taught_records_key(records.key, teacher.key, examples.unlabelled)
    taught = replace(stage, started=time.monotonic()).produce(Records, key, build)
    return replace(stage, request=student, inputs=stage.inputs | {Records.stage: taught})


def _earlier_teacher(stage: Stage, student: str) -> TrainerManifest | None:
    """The best model of the same data that is larger than the student, and has learned enough for the gate."""
    root = stage.request.root
    records = stage.input(Records)
    task = TASKS[records.task]
    least_score = stage.request.settings.gate.min_score
    if least_score is None:
        records.require_intact(root, EXAMPLES_FILE)
        least_score = task.least_score(list(read_examples(records.path(root, EXAMPLES_FILE))))
    alike = {
        other.key for other in records_of_the_same_data(root, records) if bool(other.tiling) == bool(records.tiling)
    }

    def size(name: str) -> float:
        return find_model(name, records.task).million_parameters

    keys = storage.children(root.artifact(TrainerManifest.stage, ""))
    models = (read_if_intact(TrainerManifest, root.artifact(TrainerManifest.stage, key, MANIFEST)) for key in keys)
    larger = [model for model in models if model and model.records in alike and size(model.name) > size(student)]
    for model in sorted(larger, key=lambda model: (model.score, model.key), reverse=True):
        if model.score >= least_score and finished(TrainerManifest, stage.use(model.path(root)))[0]:
            stage.use(root.artifact(Records.stage, model.records))  # by which the next run finds it again
            score = f"an eval {task.metric} of {figure(model.score)}"
            stage.progress.note(f"the teacher is the {model.name} that has trained on this data, with {score}")
            return model
    return None


def _new_teacher(stage: Stage) -> TrainerManifest:
    request = for_teacher(stage.request)
    stage.progress.note(f"first the teacher trains, with the preset {request.settings.preset}")
    _start_threads(stage)
    teacher = trained_model(replace(stage, request=request))
    if worker_index():  # only the first host keeps what they have trained together
        storage.wait_for_lock(teacher.path(request.root))
    stage.progress.note("now the student")
    return teacher


def _start_threads(stage: Stage) -> None:
    """A frozen teacher would give each op one core for the rest of the process, and the student's ops need them all."""
    train = stage.request.settings.train
    tpu = find_tpu(train)
    stage.progress.start("loading TensorFlow", 0)
    from shardline.models.runtime import tf
    from shardline.training.devices.hardware import find_hardware

    find_hardware(train, tpu)
    tf.config.list_logical_devices()
