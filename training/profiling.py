"""Time each part of training alone, to find the one that holds the others up."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

from pydantic import BaseModel

from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.augmentation.operations import augmented_on_host, with_seeds
from shardline.training.batch import Batch
from shardline.training.design import design_network
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import find_hardware
from shardline.training.devices.memory import Workload, require_memory
from shardline.training.inputs.feeds import MB, Feeds
from shardline.training.learner import Learner
from shardline.training.plan import is_end_to_end, plan_phases
from shardline.training.step import TrainStep

SECONDS_EACH = 2.0
SAMPLE = 256  # images held in memory, where a part is timed without the parts before it


class Profile(BaseModel):
    images_per_second: dict[str, float]  # of read, decode, augment and train_step, each alone
    caching: str
    bottleneck: str
    accelerator_images_per_second: float  # what this host can feed; a GPU augments for itself
    advice: str


class ProfilingSetup:
    """The Trainer's own parts for the last phase of training, on images."""

    def __init__(self, records: Records, root: Root, settings: Settings, tpu: str | None = None) -> None:
        weights = find_weights(settings.model, Progress())
        self.settings = settings
        self.hardware = hardware = find_hardware(settings.train, tpu)
        spec = design_network(records, weights, is_end_to_end(settings, hardware.kind))
        images = records.splits["train"].images
        phases = plan_phases(spec, settings, images, weights.pretrained, hardware.replicas, capacity=hardware.capacity)
        self.phase = phases[-1]
        require_memory(Workload(spec, self.phase.batch_size, self.phase.trains_backbone), hardware.capacity)
        self.execution = plan_execution(hardware, self.phase, spec)
        self.network = Learner(spec, weights, hardware, settings.train.seed).network
        self.feeds = Feeds(self.network, hardware, records, root, settings, Progress())

    def batches(self) -> Iterator[Batch]:
        return self.feeds.images(self.phase, self.execution, self.settings.train.seed).train()

    def one_batch_for_ever(self) -> Iterator[Batch]:
        if self.hardware.kind == "tpu":  # a loop on the device needs a real iterator
            return self.batches()
        return repeat(next(self.batches()))

    def steps(self, batches: Iterator[Batch]) -> Iterator[Any]:
        step = TrainStep(self.network, self.execution, self.phase, self.settings)
        return (step.run(batches, self.execution.steps_per_call) for _ in repeat(None))


def _rate(items: Iterator[Any], images_each: int, warm_up: int = 2) -> float:
    for _ in range(warm_up):
        next(items)
    started = time.perf_counter()
    done = 0
    while (elapsed := time.perf_counter() - started) < SECONDS_EACH or done < 3:
        next(items)
        done += 1
    return round(done * images_each / elapsed, 1)


def profile(setup: ProfilingSetup, progress: Progress) -> Profile:
    inputs = setup.feeds.nearby(setup.feeds.train)
    size = setup.phase.batch_size
    records = inputs.records()
    decoded = inputs.targets.in_batches(inputs.decoded(records.take(SAMPLE).cache().repeat()), size)
    in_memory = inputs.targets.in_batches(inputs.decoded(records.take(SAMPLE)).cache().repeat(), size)
    parts = {
        "read": records.repeat().batch(size),
        "decode": decoded,
        "augment": augmented_on_host(setup.network, setup.settings.augment, with_seeds(in_memory, 0)),
        "from_memory": in_memory,
        "streamed": replace(inputs, memory_budget=0).shuffled(size, 0),
    }
    progress.start("timing", len(parts) + 1, "parts")
    rates = {}
    for name, dataset in parts.items():
        rates[name] = _rate(iter(dataset.prefetch(2)), size, warm_up=SAMPLE // size + 1)
        progress.advance()
    per_call = size * setup.hardware.replicas * setup.execution.steps_per_call
    rates["train_step"] = _rate(setup.steps(setup.one_batch_for_ever()), per_call)

    from_memory = rates.pop("from_memory")
    streamed = rates.pop("streamed")
    feed = {"images": from_memory, "records": rates["decode"], "nothing": streamed}[inputs.caching]
    # Only what is done again in every epoch can hold training up.
    once = {"images": ["read", "decode"], "records": ["read"], "nothing": []}[inputs.caching]
    if setup.execution.augmentation == "step":
        once.append("augment")
    elif setup.hardware.accelerated:
        feed = min(feed, rates["augment"])
    bottleneck = min((name for name in rates if name not in once), key=lambda name: rates[name])
    return Profile(
        images_per_second=rates,
        caching=inputs.caching,
        bottleneck=bottleneck,
        accelerator_images_per_second=feed,
        advice=_advice(bottleneck, setup),
    )


def _advice(bottleneck: str, setup: ProfilingSetup) -> str:
    inputs = setup.feeds.train
    if bottleneck == "read":
        return f"Put the root on a faster disk, or raise train.memory_budget_mb to {inputs.record_bytes // MB + 1}."
    if bottleneck == "decode":
        return f"Raise train.memory_budget_mb to {inputs.decoded_bytes // MB + 1}, so that images are decoded once."
    if bottleneck == "augment":
        return "Give it more cores, or lower model.image_size."
    choices = ["lower model.image_size"]
    if setup.phase.trains_backbone:
        choices.append("use the preset fast, which freezes the backbone")
    if not setup.hardware.accelerated:
        choices.append("use train.accelerator=gpu or tpu")
    return f"The input keeps up. For more speed, {', or '.join(choices)}."
