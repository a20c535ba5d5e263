"""The tasks. Look one up in `TASKS`, and let it do whatever differs between them."""

from shardline.core.data.dataset import TaskName
from shardline.tasks.classification.task import Classification
from shardline.tasks.detection.task import Detection
from shardline.tasks.multilabel.task import MultiLabel
from shardline.tasks.segmentation.task import Segmentation
from shardline.tasks.task import Task

TASKS: dict[TaskName, Task] = {
    "detection": Detection(),
    "segmentation": Segmentation(),
    "classification": Classification(),
    "multilabel": MultiLabel(),
}
