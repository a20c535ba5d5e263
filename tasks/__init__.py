"""Detection and classification. Look a task up in `TASKS`, and let it do whatever differs between the two."""

from shardline.core.data.dataset import TaskName
from shardline.tasks.classification.task import Classification
from shardline.tasks.detection.task import Detection
from shardline.tasks.task import Task

TASKS: dict[TaskName, Task] = {"detection": Detection(), "classification": Classification()}
