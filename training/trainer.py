"""From records and initial weights to an exported model."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice

from shardline.core import storage
from shardline.core.data.dataset import Example, read_examples
from shardline.core.errors import ShardlineError
from shardline.models.backbones import BACKBONES
from shardline.models.backbones.detr import QUERIES
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.models.weights.restore import restores_top
from shardline.store.keys import plan_key
from shardline.store.manifests import EXAMPLES_FILE, MOST_EVAL_IMAGES, SERVING_FOLDER, TrainerManifest
from shardline.tasks import TASKS
from shardline.training.augmentation.mirroring import mirrored_classes, with_flip_decided
from shardline.training.calibration import calibrate
from shardline.training.checkpoints import Checkpoints, PhaseState, TrainingState
from shardline.training.design import design_network
from shardline.training.devices.execution import ExecutionPlan, plan_execution, share_cores
from shardline.training.devices.hardware import Hardware, find_hardware
from shardline.training.devices.memory import Workload, require_memory
from shardline.training.devices.program_cache import keep_new_programs
from shardline.training.export import export_model
from shardline.training.inputs.feeds import Feeds
from shardline.training.job import CHECKPOINTS, Job
from shardline.training.learner import Learner, shared_learner
from shardline.training.loop.forecast import Forecast, RunSize, describe_phase
from shardline.training.loop.loop import Loop
from shardline.training.loop.pace import Pace
from shardline.training.loop.pruning import Pruner
from shardline.training.loop.scoring import Score, Scorer
from shardline.training.plan import Phase, backbone_mode, ends_in_seconds, is_end_to_end, plan_phases

FIRST_EVALUATION_SHARE = 0.06  # of a phase's time, where that is limited


@tf.autograph.experimental.do_not_convert  # nothing here branches on a tensor, and converting takes seconds
def train(job: Job, folder: str, sync: Callable[[], None]) -> TrainerManifest:
    """`folder` is on this machine's disk, and may hold the checkpoints of an interrupted attempt or of a trial.

    `sync` copies it to where it belongs, if that is a bucket.
    """
    trainer = _Trainer(job, folder, sync)
    state = trainer.fit()
    _note_kept_checkpoint(job, state)
    learner = trainer.learner
    model = storage.join(folder, SERVING_FOLDER)
    network = trainer.calibrated()
    export_model(trainer.job, model, network, trainer.frozen_backbone, learner.hardware.io_device)
    trainer.checkpoints.keep_only({state.best_step})
    return TrainerManifest(
        records=job.records.key,
        name=job.weights.model_name,
        weights=learner.restored,
        best_step=state.best_step,
        history=state.history,
        serving_version=job.serving_version,
    )


@tf.autograph.experimental.do_not_convert
def trial(job: Job, folder: str, pruner: Pruner) -> TrainingState:
    """Train without exporting, as far as the pruner lets it. `trial` and `train` go on from what is in `folder`."""
    return _Trainer(job, folder, sync=lambda: None, pruner=pruner).fit()


class _Trainer:
    def __init__(self, job: Job, folder: str, sync: Callable[[], None], pruner: Pruner | None = None) -> None:
        self.job = job = replace(job, settings=with_flip_decided(job.settings, job.records, job.root, job.progress))
        self._pruner = pruner
        self._started = time.monotonic()
        self._has_trained = False
        hardware = find_hardware(job.settings.train, job.tpu)
        share_cores(hardware, backbone_mode(job.settings, job.weights.pretrained))
        spec = design_network(job.records, job.weights, is_end_to_end(job.settings, hardware.kind))
        self._phases = _plan(job, spec, hardware)
        self._executions = [plan_execution(hardware, phase, spec) for phase in self._phases]
        self.frozen_backbone = not any(phase.trains_backbone for phase in self._phases)
        self._size = _run_size(job, spec, hardware)

        self.learner = (shared_learner if pruner else Learner)(spec, job.weights, hardware, job.settings.train.seed)
        _introduce(job, self.learner)
        job.progress.note("; ".join(describe_phase(phase, self._size) for phase in self._phases))
        network = self.learner.network
        self.checkpoints = Checkpoints(storage.join(folder, CHECKPOINTS), network, hardware.io_device, sync)
        self._feeds = Feeds(network, hardware, job.records, job.root, job.settings, job.progress)
        with tf.device(hardware.io_device):
            self._tensorboard = tf.summary.create_file_writer(storage.join(folder, "tensorboard"))

    def fit(self) -> TrainingState:
        """Leaves the best checkpoint's values in the network, unless the pruner stops it."""
        job = self.job
        hardware = self.learner.hardware
        beginning = TrainingState(
            plan=plan_key(job.weights.identity, self._phases, hardware.replicas),
            has_backbone=not (job.weights.pretrained and self.frozen_backbone),
        )
        state = self.checkpoints.latest(beginning, job.progress)
        if abs(hardware.agreed(state.step) - state.step) > 1e-6:
            raise ShardlineError("The hosts found different checkpoints. Give them one root, and start them again.")
        self._started -= state.seconds  # earlier attempts count against a time limit

        for number in range(state.phase.number, len(self._phases)):
            is_done = state.phase.done >= self._phases[number].steps
            if not (is_done or self._run_phase(state, self._phases[number], self._executions[number])):
                break
            self.checkpoints.restore_best_network(state)
            state.phase = PhaseState(number=number + 1)
        return state

    def calibrated(self) -> Network:
        """The network to export."""
        self.job.progress.start("calibrating", 0)
        if self.frozen_backbone and not self._has_trained:  # a trial did, and has left its features in the cache
            self._feeds.for_phase(self._phases[-1], self._executions[-1], self.job.settings.train.seed).close()
        network = self.learner.to_export()
        with tf.device(self.learner.hardware.io_device):
            calibrate(network, partial(self._feeds.plain_features, network), self._held_out())
        return network

    def _held_out(self) -> list[Example]:
        return list(islice(read_examples(self.job.records.path(self.job.root, EXAMPLES_FILE)), self._feeds.eval.images))

    def _run_phase(self, state: TrainingState, phase: Phase, execution: ExecutionPlan) -> bool:
        """From where the state stands. False if the pruner has stopped it."""
        job = self.job
        position = state.phase
        self._has_trained = True
        ends = ends_in_seconds(job.settings.train, len(self._phases))[position.number :]
        deadlines = [self._started + end for end in ends]
        predict = self.learner.predict_in_float32  # it may build a network, so before other threads start
        seed = job.settings.train.seed + position.number
        feed = self._feeds.for_phase(phase, execution, seed=seed, skip=position.batches, deadline=deadlines[0])
        with closing(feed):
            step = self.learner.step_for(phase, execution, job.settings, feed, position.loss_scale)
            if position.done:
                with step.averaged():  # as it was saved
                    self.checkpoints.restore(state, step.optimizer)
            held_out = self._held_out()
            seconds_to_score = FIRST_EVALUATION_SHARE * (deadlines[0] - time.monotonic())
            scorer = Scorer(self.learner.network, predict, feed, held_out, seconds_to_score, execution.overlaps_scoring)

            def score() -> Score:
                keep_new_programs()
                with step.averaged():
                    self.learner.update_float32()
                    return scorer()

            phases_left = self._phases[position.number :]
            return Loop(
                state=state,
                phase=phase,
                phase_count=len(self._phases),
                execution=execution,
                step=step,
                feed=feed,
                score=score,
                pace=Pace(phase.steps, position, job.settings.train.patience, deadlines[0]),
                forecast=Forecast(phases_left, self._size, feed, deadlines, job.progress, bool(self._pruner)),
                pruner=self._pruner,
                checkpoints=self.checkpoints,
                tensorboard=self._tensorboard,
                progress=job.progress,
                started=self._started,
            ).run()


def _plan(job: Job, spec: NetworkSpec, hardware: Hardware) -> list[Phase]:
    """A phase that cannot fit into memory is refused before the first one starts."""
    pretrained = job.weights.pretrained
    heads_trained = job.follows_fast_run and restores_top(spec, job.weights)
    images = job.records.splits["train"].images
    phases = plan_phases(spec, job.settings, images, pretrained, hardware.replicas, heads_trained, hardware.capacity)
    for phase in phases:
        require_memory(Workload(spec, phase.batch_size, phase.trains_backbone, caches_features=True), hardware.capacity)
    return phases


def _run_size(job: Job, spec: NetworkSpec, hardware: Hardware) -> RunSize:
    images = {name: split.images for name, split in job.records.splits.items()}
    return RunSize(
        train_images=images["train"],
        eval_images=min(images["eval"], MOST_EVAL_IMAGES),
        held_out_images=sum(images.values()) - images["train"],
        gigaflops=BACKBONES[spec.backbone].gigaflops_at(spec.image_size, for_detection=spec.has_boxes),
        replicas=hardware.replicas,
        accelerated=hardware.accelerated,
        precision=hardware.precision,
    )


def _introduce(job: Job, learner: Learner) -> None:
    spec = learner.network.spec
    hardware = learner.hardware
    height, width = spec.image_size
    job.progress.note(f"{spec.name} at {height}×{width} on {hardware.replicas} {hardware.kind} in {hardware.precision}")
    if hardware.warning:
        job.progress.note(f"warning: {hardware.warning}")
    job.progress.note(learner.restored)
    most_boxes = job.records.statistics.most_boxes
    fix = "model.name=dense-resnet18 or dinov2-small has no such limit"
    if spec.architecture == "detr" and most_boxes > QUERIES:
        limit = f"{spec.name} finds at most {QUERIES} objects in an image"
        job.progress.note(f"warning: {limit}, and the most crowded one has {most_boxes:,}; {fix}")
    if spec.proposals and mirrored_classes(job.records, job.root).by_place:
        limit = f"{spec.name} names an object by its crop alone"
        job.progress.note(f"warning: {limit}, and some classes differ by their place in the image; {fix}")


def _note_kept_checkpoint(job: Job, state: TrainingState) -> None:
    [kept] = [point for point in state.history if point.step == state.best_step]
    metric = TASKS[job.records.task].metric
    job.progress.note(f"keeping the checkpoint of step {kept.step}, with an eval {metric} of {kept.score or 0:.3f}")
