"""From records and initial weights to an exported model."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.errors import ShardlineError
from shardline.store.keys import plan_key
from shardline.store.manifests import EXAMPLES_FILE, SERVING_FOLDER, TRAIN_HASHES, Model
from shardline.training.checkpoints import Checkpoints, PhaseState, TrainingState
from shardline.training.design import design_network
from shardline.training.hardware import Hardware, find_hardware
from shardline.training.inputs.feeds import Feed, Feeds
from shardline.training.job import CHECKPOINTS, Job
from shardline.training.loop import Loop, Score
from shardline.training.plan import plan_phases
from shardline.training.step import TrainStep, prediction_step
from shardline.vision.models.card import ModelCard
from shardline.vision.models.lineage import TRAINED_ON, read_hashes, trained_on, write_hashes
from shardline.vision.networks.build import build_network
from shardline.vision.networks.network import Network
from shardline.vision.runtime import keras, tf
from shardline.vision.serving.inference import by_image
from shardline.vision.serving.saved_model import save_model
from shardline.vision.tasks import TASKS
from shardline.vision.weights.restore import restore

POOR_SCORE = 0.8


@tf.autograph.experimental.do_not_convert  # nothing here branches on a tensor, and converting takes seconds
def train(job: Job, folder: str, sync: Callable[[], None]) -> Model:
    """`folder` is on this machine's disk, and may hold the checkpoints of an interrupted attempt.

    `sync` copies it to where it belongs, if that is a bucket.
    """
    hardware = find_hardware(job.settings.train, job.tpu)
    spec = design_network(job.records, job.weights)
    keras.utils.set_random_seed(job.settings.train.seed)
    with hardware.strategy.scope():
        network = build_network(spec, hardware.precision)
        restored = restore(network, job.weights)
    height, width = spec.image_size
    job.progress.note(f"{spec.name} at {height}×{width} on {hardware.replicas} {hardware.kind} in {hardware.precision}")
    job.progress.note(restored)

    checkpoints = Checkpoints(storage.join(folder, CHECKPOINTS), network, hardware.io_device, sync)
    state = _run_phases(job, network, hardware, checkpoints, storage.join(folder, "tensorboard"))
    _export(job, network, hardware, storage.join(folder, SERVING_FOLDER))
    checkpoints.keep_only({state.best_step})
    return Model(
        records=job.records.key,
        name=spec.name,
        weights=restored,
        best_step=state.best_step,
        history=state.history,
    )


def _run_phases(
    job: Job, network: Network, hardware: Hardware, checkpoints: Checkpoints, log_folder: str
) -> TrainingState:
    """Leaves the best checkpoint's values in the network."""
    settings = job.settings
    task = TASKS[job.records.task]
    feeds = Feeds(network, hardware, job.records, job.root, settings, job.progress)
    predict = prediction_step(network, hardware)
    held_out = list(islice(read_examples(job.records.path(job.root, EXAMPLES_FILE)), feeds.eval.images))

    def score(feed: Feed) -> Score:
        predictions = [prediction for batch in feed.eval() for prediction in by_image(predict(batch))]
        scores = task.score(held_out, predictions[: len(held_out)], network.spec.labels)
        selects_by = network.recipe.selects_by
        rank = scores.overall[selects_by] if selects_by else scores.rank
        return Score(rank or 0, {name: scores.overall[name] for name in task.shown_metrics})

    phases = plan_phases(network.spec, settings, feeds.train.images, job.weights.kind != "none", hardware.replicas)
    state = checkpoints.latest(plan_key(job.weights.identity, phases, hardware.replicas), job.progress)
    if abs(hardware.agreed(state.step) - state.step) > 1e-6:
        raise ShardlineError("The hosts found different checkpoints. Give them one root, and start them again.")
    loop = Loop(state, checkpoints, hardware, log_folder, settings.train.patience, job.progress)
    for number in range(state.phase.number, len(phases)):
        phase = phases[number]
        if state.phase.done < phase.steps:
            feed = feeds.for_phase(phase, settings.train.seed + number, job.weights.identity, state.phase.batches)
            step = TrainStep(network, hardware, phase, settings)
            if state.phase.done:
                with step.averaged():  # as it was saved
                    checkpoints.restore(state.step, step.optimizer)
            loop.run_phase(phase, step, feed.train, partial(score, feed))
        checkpoints.restore_network(state.best_step)
        state.phase = PhaseState(number=number + 1)
    if not phases[-1].trains_backbone and not settings.train.steps:  # a given schedule may just be too short
        _advise_if_poor(job, state, task.metric)
    return state


def _advise_if_poor(job: Job, state: TrainingState, metric: str) -> None:
    best = max(point.score or 0 for point in state.history)
    if best < POOR_SCORE:
        advice = "if the labels are right, the backbone has to learn too: use --preset accurate"
        job.progress.note(f"on a frozen backbone the eval {metric} got no higher than {best:.2f}; {advice}")


def _export(job: Job, network: Network, hardware: Hardware, model: str) -> None:
    job.progress.start("exporting", 1, "models")
    exported = build_network(network.spec)  # in float32, outside the strategy
    exported.copy_from(network)
    storage.remove(model)  # what an interrupted export left
    save_model(exported, model, hardware.io_device)
    ModelCard(spec=network.spec, settings=job.settings.model_dump(mode="json"), records=job.records.key).attach(model)
    hashes = read_hashes(job.records.path(job.root, TRAIN_HASHES))
    if job.weights.kind == "shardline":
        hashes |= trained_on(job.weights.location)
    write_hashes(storage.join(model, TRAINED_ON), hashes)
