"""From records and initial weights to an exported model."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from shardline.components.base.stage import Stage
from shardline.components.trainer.start import CHECKPOINTS
from shardline.core import storage
from shardline.core.data.dataset import read_examples
from shardline.core.errors import ShardlineError
from shardline.store.keys import plan_key
from shardline.store.manifests import EXAMPLES_FILE, SERVING_FOLDER, TRAIN_HASHES, Model, Records
from shardline.training.checkpoints import Checkpoints, PhaseState
from shardline.training.design import design_network
from shardline.training.hardware import find_hardware
from shardline.training.inputs.feeds import Feed, Feeds
from shardline.training.loop import Loop, Score
from shardline.training.plan import plan_phases
from shardline.training.step import TrainStep, prediction_step
from shardline.vision.models.card import ModelCard
from shardline.vision.models.lineage import TRAINED_ON, read_hashes, trained_on, write_hashes
from shardline.vision.runtime import keras, tf
from shardline.vision.serving.inference import by_image
from shardline.vision.serving.saved_model import save_model
from shardline.vision.tasks import TASKS
from shardline.vision.weights.restore import restore
from shardline.vision.weights.source import Weights


@tf.autograph.experimental.do_not_convert  # nothing here branches on a tensor, and converting takes seconds
def train(stage: Stage, weights: Weights, tpu: str | None, folder: str, sync: Callable[[], None]) -> Model:
    """`folder` is on this machine's disk, and may hold the checkpoints of an interrupted attempt."""
    root, settings, progress, records = stage.request.root, stage.request.settings, stage.progress, stage.input(Records)
    task, hardware, spec = TASKS[records.task], find_hardware(settings.train, tpu), design_network(records, weights)
    keras.utils.set_random_seed(settings.train.seed)
    with hardware.strategy.scope():
        network = task.network(spec, hardware.precision)
        restored = restore(network, weights)
    height, width = spec.image_size
    progress.note(f"{spec.name} at {height}×{width} on {hardware.replicas} {hardware.kind} in {hardware.precision}")
    progress.note(restored)

    feeds, predict = Feeds(network, hardware, records, root, settings, progress), prediction_step(network, hardware)
    held_out = list(islice(read_examples(records.path(root, EXAMPLES_FILE)), feeds.eval.images))

    def score(feed: Feed) -> Score:
        predictions = [prediction for batch in feed.eval() for prediction in by_image(predict(batch))]
        scores = task.score(held_out, predictions[: len(held_out)], spec.labels)
        return scores.rank, scores.overall[task.metric]

    phases = plan_phases(task, settings, feeds.train.images, weights.kind != "none", hardware.replicas)
    checkpoints = Checkpoints(storage.join(folder, CHECKPOINTS), network, hardware.io_device, sync)
    state = checkpoints.latest(plan_key(weights.identity, phases, hardware.replicas), progress)
    if abs(hardware.agreed(state.step) - state.step) > 1e-6:
        raise ShardlineError("The hosts found different checkpoints. Give them one root, and start them again.")
    log_folder = storage.join(folder, "tensorboard")
    loop = Loop(state, checkpoints, hardware, log_folder, task.metric, settings.train.patience, progress)
    for number in range(state.phase.number, len(phases)):
        if (phase := phases[number]).steps > state.phase.done:
            feed = feeds.for_phase(phase, settings.train.seed + number, weights.identity, state.phase.batches)
            step = TrainStep(network, hardware, phase, settings)
            if state.phase.done:
                checkpoints.restore(state.step, step.optimizer)
            loop.run_phase(phase, step, feed.train, partial(score, feed))
        checkpoints.restore_network(state.best_step)
        state.phase = PhaseState(number=number + 1)

    progress.start("exporting", 1, "models")
    exported, model = task.network(spec), storage.join(folder, SERVING_FOLDER)  # in float32, outside the strategy
    exported.copy_from(network)
    storage.remove(model)  # what an interrupted export left
    save_model(exported, model, hardware.io_device)
    ModelCard(spec=spec, settings=settings.model_dump(mode="json"), records=records.key).attach(model)
    inherited = trained_on(weights.location) if weights.kind == "shardline" else set()
    write_hashes(storage.join(model, TRAINED_ON), inherited | read_hashes(records.path(root, TRAIN_HASHES)))
    checkpoints.keep_only({state.best_step})
    return Model(
        records=records.key, name=spec.name, weights=restored, best_step=state.best_step, history=state.history
    )
