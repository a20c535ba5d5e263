"""Each task's labels as tensors, from a record to the step. Everything else in training only passes them on."""

from shardline.core.data.dataset import TaskName
from shardline.models.networks.network import Network
from shardline.models.networks.student import Student
from shardline.training.targets.classification import ClassTargets, LabelTargets
from shardline.training.targets.detection import BoxTargets
from shardline.training.targets.segmentation import MaskTargets
from shardline.training.targets.targets import Targets
from shardline.training.targets.taught import with_teacher

TARGETS: dict[TaskName, type[Targets]] = {
    "detection": BoxTargets,
    "segmentation": MaskTargets,
    "classification": ClassTargets,
    "multilabel": LabelTargets,
}


def targets_for(network: Network) -> Targets:
    own = TARGETS[network.spec.task]
    return (with_teacher(own) if isinstance(network, Student) else own)(network)
