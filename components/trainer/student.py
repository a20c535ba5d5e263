"""What the settings of the preset `small` mean for its student, and for its teacher."""

from dataclasses import replace

from shardline.components.base.presets import teachers_settings
from shardline.core.data.dataset import TaskName
from shardline.core.errors import bad_input
from shardline.core.settings.schema import Settings
from shardline.models.architectures import STUDENTS
from shardline.models.backbones import BACKBONES
from shardline.models.catalog import find_model, models_for
from shardline.models.sizing import DETECTION_SIDES
from shardline.store.manifests import Records
from shardline.store.request import Request
from shardline.tasks import TASKS
from shardline.training.devices.expected import expected_hardware

FOR_CLASSES = "efficientnet-b0"
FOR_LARGE_OBJECTS = "dense-efficientnet-b0"
FOR_SMALL_OBJECTS = "dense-mobilenetv3-small"


def for_student(request: Request, records: Records) -> Request:
    task = records.task
    settings = request.settings
    if settings.preset != "small":
        return request
    name = settings.model.name or _default_student(records, settings)
    if not _can_be_student(name, task):
        choices = ", ".join(other for other in models_for(task) if _can_be_student(other, task))
        fix = f"Choose one of {choices}, or another --preset."
        raise bad_input("model.name", f"the preset small cannot train {name} as a student", fix)
    train = settings.train
    if train.precision == "auto" and expected_hardware(train) == "cpu":
        train = train.model_copy(update={"precision": "float32"})  # depthwise gradients are slower in bfloat16
    model = settings.model.model_copy(update={"name": name})
    return replace(request, settings=settings.model_copy(update={"model": model, "train": train}))


def for_teacher(request: Request) -> Request:
    return replace(request, settings=teachers_settings(request.settings))


def _default_student(records: Records, settings: Settings) -> str:
    """Whole images and large objects gain most from the better backbone, and their small input affords it."""
    if not TASKS[records.task].has_boxes:
        return FOR_CLASSES
    least_side, _ = DETECTION_SIDES[teachers_settings(settings).preset]
    return FOR_SMALL_OBJECTS if records.tiling or max(records.image_size) > least_side else FOR_LARGE_OBJECTS


def _can_be_student(name: str, task: TaskName) -> bool:
    model = find_model(name, task)
    return model.architecture in STUDENTS and "5" in BACKBONES[model.backbone].strides
