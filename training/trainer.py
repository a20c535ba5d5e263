"""From records and initial weights to an exported model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.errors import ShardlineError
from shardline.models.backbones import BACKBONES
from shardline.models.backbones.detr import QUERIES
from shardline.models.networks.build import build_network
from shardline.models.networks.detr import Detr
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.models.weights.restore import restores_top
from shardline.store.keys import plan_key
from shardline.store.manifests import EXAMPLES_FILE, MOST_EVAL_IMAGES, SERVING_FOLDER, TrainerManifest
from shardline.tasks import TASKS
from shardline.training.augmentation.mirroring import mirrored_classes, with_flip_decided
from shardline.training.checkpoints import Checkpoints, PhaseState, TrainingState
from shardline.training.design import design_network
from shardline.training.devices.hardware import Hardware, find_hardware
from shardline.training.devices.memory import Workload, require_memory
from shardline.training.devices.threads import share_cores
from shardline.training.export import Exporter
from shardline.training.inputs.feed import Feed
from shardline.training.inputs.feeds import Feeds
from shardline.training.job import CHECKPOINTS, Handover, Job, Referee
from shardline.training.loop.forecast import Forecast, RunSize, describe_phase
from shardline.training.loop.loop import Loop
from shardline.training.loop.pace import Clock, Pace
from shardline.training.loop.scoring import Score, Scorer
from shardline.training.plan import Phase, backbone_mode, ends_in_seconds, plan_phases
from shardline.training.rig import rig_for

FIRST_EVALUATION_SHARE = 0.06  # of a phase's time, where that is limited


@tf.autograph.experimental.do_not_convert  # nothing here branches on a tensor, and converting takes seconds
def train(job: Job, folder: str, sync: Callable[[], None]) -> TrainerManifest:
    """`folder` is on this machine's disk, and may hold the checkpoints of an interrupted attempt or of a trial.

    `sync` copies it to where it belongs, if that is a bucket.
    """
    training = _Training(job, folder, sync)
    state = training.run()
    _note_kept_checkpoint(job, state)
    training.export()
    training.checkpoints.keep_only({state.best_step})
    return TrainerManifest(
        records=job.records.key,
        name=training.network.spec.name,
        weights=training.restored,
        best_step=state.best_step,
        history=state.history,
    )


@tf.autograph.experimental.do_not_convert
def trial(job: Job, folder: str, referee: Referee, handover: Handover) -> TrainingState:
    """Train without exporting, as far as the referee lets it. `trial` and `train` go on from what is in `folder`."""
    return _Training(job, folder, sync=lambda: None, handover=handover).run(referee)


class _Training:
    def __init__(self, job: Job, folder: str, sync: Callable[[], None], handover: Handover | None = None) -> None:
        self._job = job = replace(job, settings=with_flip_decided(job.settings, job.records, job.root, job.progress))
        self._folder = folder
        self._clock = Clock()
        self.hardware = hardware = find_hardware(job.settings.train, job.tpu)
        share_cores(hardware, backbone_mode(job.settings, pretrained=job.weights.kind != "none"))
        spec = design_network(job.records, job.weights)
        self._phases = _plan(job, spec, hardware)
        self._keeps_backbone = not any(phase.trains_backbone for phase in self._phases)
        self._size = _run_size(job, spec, hardware)
        self._rig = rig_for(job, spec, hardware, handover)
        self.network = self._rig.network
        self.restored = self._rig.restored
        height, width = spec.image_size
        where = f"{hardware.replicas} {hardware.kind} in {hardware.precision}"
        job.progress.note(f"{spec.name} at {height}×{width} on {where}")
        if hardware.warning:
            job.progress.note(f"warning: {hardware.warning}")
        job.progress.note(self.restored)
        _warn_of_limits(job, self.network)
        job.progress.note("; ".join(describe_phase(phase, self._size) for phase in self._phases))
        self.checkpoints = Checkpoints(storage.join(folder, CHECKPOINTS), self.network, hardware.io_device, sync)
        self._feeds = Feeds(self.network, hardware, job.records, job.root, job.settings, job.progress)

    def run(self, referee: Referee | None = None) -> TrainingState:
        """Leaves the best checkpoint's values in the network, unless the referee stops it."""
        job = self._job
        phases = self._phases
        beginning = TrainingState(
            plan=plan_key(job.weights.identity, phases, self.hardware.replicas),
            has_backbone=job.weights.kind == "none" or not self._keeps_backbone,
        )
        state = self.checkpoints.latest(beginning, job.progress)
        if abs(self.hardware.agreed(state.step) - state.step) > 1e-6:
            raise ShardlineError("The hosts found different checkpoints. Give them one root, and start them again.")
        self._clock.earlier = state.seconds

        log_folder = storage.join(self._folder, "tensorboard")
        loop = Loop(state, self.checkpoints, self.hardware, log_folder, self._clock, job.progress, len(phases), referee)
        ends = ends_in_seconds(job.settings.train, len(phases))
        for number in range(state.phase.number, len(phases)):
            is_done = state.phase.done >= phases[number].steps
            if not (is_done or self._run_phase(loop, phases[number:], ends[number:])):
                break
            self.checkpoints.restore_best_network(state)
            state.phase = PhaseState(number=number + 1)
        return state

    def export(self) -> None:
        self._exporter.export(self._network_to_export())

    @cached_property
    def _exporter(self) -> Exporter:
        folder = storage.join(self._folder, SERVING_FOLDER)
        return Exporter(self._job, folder, self.network, self._keeps_backbone, self.hardware.io_device)

    def _network_to_export(self) -> Network:
        """In float32, and outside the strategy."""
        exported = self._rig.scored
        if not self.hardware.is_one_cpu:
            exported = build_network(self.network.spec, blank_backbone=True)
        self._copy_values_to(exported)
        return exported

    def _copy_values_to(self, other: Network) -> None:
        if other is not self.network:
            other.copy_from(self.network)

    def _run_phase(self, loop: Loop, phases: Sequence[Phase], ends: Sequence[float]) -> bool:
        """The first of the phases that are left. `ends` are the training times by which they have to end."""
        position = loop.state.phase
        seed = self._job.settings.train.seed + position.number
        feed = self._feeds.for_phase(phases[0], seed, position.batches, self._clock.moment(ends[0]))
        if not feed.has_work_ahead:
            return self._train_on(feed, loop, phases, ends)
        # Tracing uses one core, so it is best done while the others compute features.
        with feed.working_ahead():
            is_trial = loop.referee is not None  # which may never be exported
            if not (is_trial or self._exporter.has_graph):
                self._trace_export(feed)
            return self._train_on(feed, loop, phases, ends)

    def _trace_export(self, feed: Feed) -> None:
        """A time limit does not count the export."""
        self._job.progress.start("preparing the export", 0)
        started = time.monotonic()
        self._exporter.trace_graph(self._network_to_export())
        seconds = time.monotonic() - started
        self._clock.leave_out(seconds)
        feed.postpone_deadline(seconds)

    def _train_on(self, feed: Feed, loop: Loop, phases: Sequence[Phase], ends: Sequence[float]) -> bool:
        job = self._job
        phase = phases[0]
        deadlines = [self._clock.moment(end) for end in ends]
        deadline = deadlines[0]
        position = loop.state.phase
        step = self._rig.step_for(phase, job.settings, position.loss_scale, feed)
        if position.done:
            with step.averaged():  # as it was saved
                self.checkpoints.restore(loop.state, step.optimizer)
        held_out = list(islice(read_examples(job.records.path(job.root, EXAMPLES_FILE)), self._feeds.eval.images))
        evaluation_seconds = FIRST_EVALUATION_SHARE * (deadline - time.monotonic())
        scorer = Scorer(self.network, self._rig.predict, feed, held_out, evaluation_seconds, self.hardware.is_one_cpu)
        pace = Pace(phase.steps, position, job.settings.train.patience, deadline)

        def score() -> Score:
            self._copy_values_to(self._rig.scored)
            return scorer()

        forecast = Forecast(phases, self._size, feed, deadlines, job.progress, is_trial=loop.referee is not None)
        return loop.run_phase(phase, step, feed, pace, score, forecast)


def _plan(job: Job, spec: NetworkSpec, hardware: Hardware) -> list[Phase]:
    """A phase that cannot fit into memory is refused before the first one starts."""
    pretrained = job.weights.kind != "none"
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
        gigaflops=BACKBONES[spec.backbone].gigaflops_at(spec.image_size, for_detection=spec.task == "detection"),
        replicas=hardware.replicas,
        accelerated=hardware.accelerated,
    )


def _warn_of_limits(job: Job, network: Network) -> None:
    most_boxes = job.records.statistics.most_boxes
    fix = "model.name=dense-resnet18 or dinov2-small has no such limit"
    if isinstance(network, Detr) and most_boxes > QUERIES:
        limit = f"{network.spec.name} finds at most {QUERIES} objects in an image"
        job.progress.note(f"warning: {limit}, and the most crowded one has {most_boxes:,}; {fix}")
    if network.spec.proposals and mirrored_classes(job.records, job.root).by_place:
        limit = f"{network.spec.name} names an object by its crop alone"
        job.progress.note(f"warning: {limit}, and some classes differ by their place in the image; {fix}")


def _note_kept_checkpoint(job: Job, state: TrainingState) -> None:
    [kept] = [point for point in state.history if point.step == state.best_step]
    metric = TASKS[job.records.task].metric
    job.progress.note(f"keeping the checkpoint of step {kept.step}, with an eval {metric} of {kept.score or 0:.3f}")
