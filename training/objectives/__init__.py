"""What each architecture learns from. All shapes are static, so that the step compiles for a TPU."""

from collections.abc import Callable
from functools import partial

from shardline.models.architectures import LONG, STUDENTS
from shardline.models.networks.network import Network, Tensors
from shardline.tasks import TASKS
from shardline.training.objectives.dense import dense_loss, two_stage_loss
from shardline.training.objectives.detr import detr_loss
from shardline.training.objectives.losses import Loss, TaskLoss, classifier_loss
from shardline.training.objectives.masks import with_masks
from shardline.training.objectives.mimicry import with_mimicry
from shardline.training.objectives.retinanet import retinanet_loss

LOSSES: dict[str, TaskLoss] = {  # by architecture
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


def objective_for(network: Network) -> Callable[[Tensors, Tensors], Loss]:
    """From the network's outputs and the targets."""
    loss = LOSSES[network.spec.architecture]
    return partial(with_masks(loss) if TASKS[network.spec.task].has_masks else loss, network)
