"""Train on cached features with two logical devices that stand in for accelerators. Prints JSON.

It needs a process of its own, since logical devices must exist before TensorFlow starts.
"""

import json
import sys
from pathlib import Path

import numpy as np
from networks import run_stages, spec_of, write_squares

from shardline.core.progress import Progress
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.training.augmentation.operations import mix_views
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.plan import Phase
from shardline.training.step import TrainStep, prediction_step

PHASE = Phase("heads", steps=20, batch_size=4, learning_rate=0.01)  # eight epochs, and so two views


def feed_of(network, hardware, folder, root, settings=None, phase=PHASE):
    request, done = run_stages(folder / "data", folder / root, settings or {}, until="transform")
    feeds = Feeds(network, hardware, done["transform"], request.root, request.settings, Progress())
    return feeds.for_phase(phase, plan_execution(hardware, phase, network.spec), seed=0), request.settings


def difference_from_cpu(network, feed, folder):
    """The largest among the features and targets of all batches, as a share of the largest value."""
    cpu = Hardware("cpu", tf.distribute.get_strategy(), "float32")
    expected, _ = feed_of(network, cpu, folder, "cpu-root", phase=Phase("heads", 40, 4, 0.01))

    @tf.function(autograph=False)
    def complete(batch):
        views = feed.complete(batch)
        return mix_views(network, feed.augment, views, views.pop("mixing_seed"), on_host=False)

    batches = feed.train()
    on_cpu = expected.train()
    differences = []
    for _ in range(PHASE.steps):
        for part in feed.strategy.experimental_local_results(next(batches)):
            for mine, theirs in zip(tf.nest.flatten(complete(part)), tf.nest.flatten(next(on_cpu)), strict=True):
                mine, theirs = (tf.cast(values, tf.float32).numpy() for values in (mine, theirs))
                differences.append(float(np.abs(mine - theirs).max() / max(np.abs(theirs).max(), 1e-6)))
    return max(differences)


def main(folder):
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    hardware = Hardware("tpu", tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), "float32")
    write_squares(folder / "data/train", count=20)
    write_squares(folder / "data/val", count=4, seed=1)
    keras.utils.set_random_seed(0)
    with hardware.strategy.scope():
        network = build_network(spec_of(name="dense-resnet18", size=(64, 64), labels={1: "blue", 2: "red"}))

    feed, settings = feed_of(network, hardware, folder, "root")
    result = {"difference": difference_from_cpu(network, feed, folder)}
    step = TrainStep(network, plan_execution(hardware, PHASE, network.spec), PHASE, settings, complete=feed.complete)
    batches = feed.train()
    result["losses"] = [step.run(batches, 5)[1] for _ in range(4)]
    result["predicted"] = len(prediction_step(network, hardware)(next(feed.eval()))["num_detections"])
    result["computed"] = feed.train_cache.extractor.views

    feed.close()
    copies = hardware.strategy.experimental_local_results(feed.table.columns)
    result["values_left"] = sum(int(tf.size(copy.read_value())) for copy in tf.nest.flatten(copies))

    feed, _ = feed_of(network, hardware, folder, "root", {"train.memory_budget_mb": 1})
    result["within_budget"] = {"views": feed.table.views, "computed": feed.train_cache.extractor.views}
    feed, _ = feed_of(network, hardware, folder, "root", {"train.memory_budget_mb": 0})
    result["without_budget"] = type(feed).__name__
    return result


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
