"""Each task's labels as tensors, from a record to the step. Everything else in training only passes them on."""

from shardline.core.data.dataset import TaskName
from shardline.models.networks.network import Network
from shardline.models.networks.student import Student
from shardline.training.targets.classification import ClassTargets
from shardline.training.targets.detection import BoxTargets
from shardline.training.targets.targets import Targets
from shardline.training.targets.taught import TaughtBoxTargets, TaughtClassTargets

TARGETS: dict[TaskName, type[Targets]] = {"detection": BoxTargets, "classification": ClassTargets}
TAUGHT_TARGETS: dict[TaskName, type[Targets]] = {"detection": TaughtBoxTargets, "classification": TaughtClassTargets}


def targets_for(network: Network) -> Targets:
    return (TAUGHT_TARGETS if isinstance(network, Student) else TARGETS)[network.spec.task](network)
