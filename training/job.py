"""What the Trainer is given. No TensorFlow here: a stage imports that only once it knows that there is work to do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.weights.source import Weights
from shardline.store.manifests import Records
from shardline.store.root import Root

if TYPE_CHECKING:
    from shardline.training.rig import SharedRig

CHECKPOINTS = "checkpoints"  # the folder in its artifact


@dataclass(frozen=True)
class Job:
    root: Root
    records: Records
    settings: Settings
    weights: Weights
    tpu: str | None
    progress: Progress
    follows_fast_run: bool = False  # the weights are what `fast` made of the same data, so the heads are trained


class Referee(Protocol):
    """Decides how far a trial of a sweep trains. A share is one of the whole schedule, with all its phases."""

    pauses_at: float  # the share at which it is given a score, even if no evaluation is due

    def lets_go_on(self, share: float, score: float) -> bool:
        """Asked with each new value of the task's main metric."""


@dataclass
class Handover:
    """What a trial of a sweep leaves to the next one."""

    rig: "SharedRig | None" = None
