"""Each task's labels as tensors, from a record to the step. Everything else in training only passes them on."""

from shardline.core.data.dataset import TaskName
from shardline.models.networks.network import Network
from shardline.training.targets.classification import ClassTargets
from shardline.training.targets.detection import BoxTargets
from shardline.training.targets.targets import Targets

TARGETS: dict[TaskName, type[Targets]] = {"detection": BoxTargets, "classification": ClassTargets}


def targets_for(network: Network) -> Targets:
    return TARGETS[network.spec.task](network)
