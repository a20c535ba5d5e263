"""The two tasks. Stages look theirs up here and never ask which one it is."""

from shardline.core.data.dataset import TaskName
from shardline.vision.tasks.classification import Classification
from shardline.vision.tasks.detection import Detection
from shardline.vision.tasks.task import Task

TASKS: dict[TaskName, Task] = {"detection": Detection(), "classification": Classification()}
