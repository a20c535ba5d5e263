"""What each architecture learns from. All shapes are static, so that the step compiles for a TPU."""

from collections.abc import Callable
from typing import Any

from shardline.models.architectures import LONG, STUDENTS
from shardline.models.networks.network import Network, Tensors
from shardline.training.batch import Batch
from shardline.training.objectives.dense import dense_loss, two_stage_loss
from shardline.training.objectives.detr import detr_loss
from shardline.training.objectives.losses import Loss, classifier_loss
from shardline.training.objectives.mimicry import with_mimicry
from shardline.training.objectives.retinanet import retinanet_loss

# From the network's outputs and the augmented batch. It gets the whole batch, so that it may run another model on it.
Objective = Callable[[Tensors, Batch], Loss]

# By architecture: from its network, its outputs and the targets.
LOSSES: dict[str, Callable[[Any, Tensors, Tensors], Loss]] = {
    "classifier": classifier_loss,
    "token-classifier": classifier_loss,
    "retinanet": retinanet_loss,
    "detr": detr_loss,
    "dense": dense_loss,
    "token-dense": dense_loss,
    "two-stage": two_stage_loss,
}
LOSSES |= {long: LOSSES[plain] for plain, long in LONG.items()}
LOSSES |= {student: with_mimicry(LOSSES[plain]) for plain, students in STUDENTS.items() for student in students}


def objective_for(network: Network) -> Objective:
    loss = LOSSES[network.spec.architecture]
    return lambda outputs, batch: loss(network, outputs, batch["targets"])
