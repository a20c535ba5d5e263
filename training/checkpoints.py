"""All that training needs to go on exactly where it stopped: variables, optimiser, random state and position."""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.core.storage.checksums import checksums, damage
from shardline.core.storage.stored import DamagedFile, Stored
from shardline.models.networks.network import Network
from shardline.models.runtime import keras, tf
from shardline.store.manifests import TrainingPoint


class Tally(BaseModel):
    """Sums over some steps."""

    steps: int = 0
    loss: float = 0
    seconds: float = 0
    waited: float = 0

    def add(self, other: "Tally") -> None:
        self.steps += other.steps
        self.loss += other.loss
        self.seconds += other.seconds
        self.waited += other.waited


class PhaseState(BaseModel):
    number: int = 0
    done: int = 0  # the place in the schedule, which runs ahead of the steps when the phase hurries
    batches: int = 0  # taken so far. A batch's images and augmentation follow from its number
    best_rank: float = -math.inf
    since_best: int = 0
    unlogged: Tally = Tally()
    loss_scale: float | None = None  # in float16


class TrainingState(Stored):
    """`step-<n>.json`, written after the TensorFlow checkpoint `step-<n>`, which it marks as complete."""

    plan: str  # a hash of the initial weights and the phases, which can change under one key
    has_backbone: bool = True  # false where the backbone keeps its initial weights to the end, and so is left out
    step: int = 0
    seconds: float = 0  # of training, in all attempts
    best_step: int = 0
    best_rank: float = -math.inf
    phase: PhaseState = PhaseState()
    history: list[TrainingPoint] = []  # noqa: RUF012
    files: dict[str, str] = {}  # noqa: RUF012  # the checksums of this checkpoint and the best one


def _step_of(name: str) -> int | None:
    found = re.fullmatch(r"step-(\d+)\.[^/]+", name)
    return int(found[1]) if found else None


class Checkpoints:
    """Keeps the last two, so that there is one to fall back on, and the best ones that they name."""

    def __init__(self, folder: str, network: Network, io_device: str | None, sync: Callable[[], None]) -> None:
        self._folder = folder
        self._network = network
        self._sync = sync
        self._options = tf.train.CheckpointOptions(experimental_io_device=io_device)
        self._last: set[int] = set()

    def _prefix(self, step: int) -> str:
        return os.path.join(self._folder, f"step-{step}")

    def _checkpoint(self, state: TrainingState, **others: list[tf.Variable]) -> tf.train.Checkpoint:
        variables = self._network.variables
        if not state.has_backbone:
            del variables["backbone"]
        return tf.train.Checkpoint(network=variables, random=self._network.random_state, **others)

    def latest(self, beginning: TrainingState, progress: Progress) -> TrainingState:
        """The last intact checkpoint of the same plan, or else the `beginning`."""
        steps = [_step_of(name) for name in storage.children(self._folder) if name.endswith(".json")]
        for step in sorted(filter(None, steps), reverse=True):
            try:
                state = TrainingState.read(f"{self._prefix(step)}.json")
                fault = damage(self._folder, state.files)
            except DamagedFile:
                fault = f"{self._prefix(step)}.json is damaged"
            if fault:
                progress.note(f"warning: {fault}, so the steps that led to it are done again")
            elif state.plan == beginning.plan:
                progress.note(f"resuming from the checkpoint of step {step}")
                self._last = {step, state.best_step}
                return state
            else:
                progress.note("starting over: the initial weights or the hardware have changed since the checkpoint")
                break
        return beginning

    def save(self, state: TrainingState, optimizer: keras.optimizers.legacy.Optimizer) -> None:
        steps = {state.step, state.best_step}
        try:
            self._checkpoint(state, optimizer=optimizer.weights).write(self._prefix(state.step), self._options)
            best = {name: checksum for name, checksum in state.files.items() if _step_of(name) == state.best_step}
            own = checksums(self._folder, lambda name: _step_of(name) == state.step and not name.endswith(".json"))
            state.files = best | own
            state.write(f"{self._prefix(state.step)}.json")
        except BaseException:
            with suppress(OSError):
                self.keep_only(self._last)  # on a full disk, this leaves room to say so
            raise
        self.keep_only(self._last | steps)
        self._last = steps
        self._sync()

    def keep_only(self, steps: set[int]) -> None:
        # The JSON files go first, so that none is left to vouch for half a checkpoint.
        for name in sorted(storage.children(self._folder), key=lambda name: not name.endswith(".json")):
            if _step_of(name) not in steps:
                storage.remove(os.path.join(self._folder, name))

    def restore(self, state: TrainingState, optimizer: keras.optimizers.legacy.Optimizer) -> None:
        checkpoint = self._checkpoint(state, optimizer=optimizer.weights)
        checkpoint.read(self._prefix(state.step), self._options).assert_consumed()

    def restore_best_network(self, state: TrainingState) -> None:
        status = self._checkpoint(state).read(self._prefix(state.best_step), self._options)
        status.expect_partial().assert_existing_objects_matched()
