"""Detection and classification. Look a task up in `TASKS`, and let it do whatever differs between the two."""

from shardline.core.data.dataset import TaskName
from shardline.vision.tasks.classification import Classification
from shardline.vision.tasks.detection import Detection
from shardline.vision.tasks.task import Task

TASKS: dict[TaskName, Task] = {"detection": Detection(), "classification": Classification()}
