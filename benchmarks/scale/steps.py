"""The average time of a step on cached features, with its input, over whole epochs."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import REPEATS
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.design import design_network
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import find_hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.learner import Learner
from shardline.training.plan import plan_phases


def milliseconds(model: str, usual: str, crowded: str) -> list[float]:
    """For the records without the crowded image and with it. They take turns, so that a slow spell hits both."""
    both = [Records.read(f"{folder}/manifest.json") for folder in (usual, crowded)]
    roots = [Root(str(Path(folder).parents[1])) for folder in (usual, crowded)]
    epochs = [_epochs(model, records, root, both[1]) for records, root in zip(both, roots, strict=True)]
    timings = [[next(side) for side in epochs] for _ in range(1 + REPEATS)]
    # The first epoch traces the step and computes the features.
    return [round(1000 * statistics.median(side), 1) for side in zip(*timings[1:], strict=True)]


def _epochs(model: str, records: Records, root: Root, designed_for: Records) -> Iterator[float]:
    """Seconds for each step. Both sides have one network, though the crowd's small boxes might choose other anchors."""
    settings = load_settings(None, {"model.name": model})
    weights = find_weights(settings.model, Progress())
    hardware = find_hardware(settings.train, tpu=None)
    learner = Learner(design_network(designed_for, weights), weights, hardware, settings.train.seed)
    network = learner.network
    images = records.splits["train"].images
    [phase] = plan_phases(network.spec, settings, images, pretrained=True)
    steps = images // phase.batch_size
    phase = replace(phase, steps=steps * (1 + REPEATS))  # so few epochs make do with one view
    execution = plan_execution(hardware, phase, network.spec)
    feed = Feeds(network, hardware, records, root, settings, Progress()).for_phase(phase, execution, seed=0)
    step = learner.step_for(phase, execution, settings, feed)
    batches = feed.train()
    while True:
        started = time.perf_counter()
        left = steps
        while left:
            left -= step.run(batches, left)[0]
        yield (time.perf_counter() - started) / steps
