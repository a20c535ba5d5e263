"""A short trial of frozen backbones: how well a linear probe on their features tells the data's classes apart."""

import io
from collections import defaultdict
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from shardline.core.data.instances import Instances
from shardline.core.images import Size
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.catalog import spec_for
from shardline.models.weights.source import Weights
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.training.devices.accelerator import find_tpu
from shardline.training.inputs.objects import labelled_images
from shardline.training.plan import backbone_mode

if TYPE_CHECKING:
    from shardline.training.devices.hardware import Hardware

MOST_RECORDS = 1000  # of each split are looked through
# Only among many classes are there some that look alike, and those show whether a classifier needs more pixels.
MOST_CLASSES = {"detection": 10, "classification": 25}
SAMPLES = {"train": 120, "eval": 80}  # shared equally among the classes
LEAST_PER_CLASS = 2  # in each split
SHRINKAGE = 0.15


class Sample(NamedTuple):
    images: list[Image.Image]  # whole, or the squares around boxes
    classes: np.ndarray  # numbered from 0 without gaps
    is_train: np.ndarray


class Trial:
    """Nothing is read or loaded until it is asked for, and nothing is computed twice."""

    def __init__(self, records: Records, root: Root, settings: Settings, progress: Progress) -> None:
        self.records = records
        self.settings = settings
        self._root = root
        self._progress = progress
        self.accuracies: dict[tuple[Weights, Size], float] = {}  # so far

    @cached_property
    def sample(self) -> Sample | None:
        """From the most common classes. None unless two of them are in both splits, and each sample has one."""
        records = self.records
        task = TASKS[records.task]
        if not (task.has_boxes or task.names_one_class):
            return None
        records.require_intact(self._root)  # a name keeps what the trial leads to
        objects = {split: _objects_by_class(records, self._root, split) for split in SAMPLES}
        usable = [
            label for label in records.labels if all(len(objects[split][label]) >= LEAST_PER_CLASS for split in SAMPLES)
        ]
        labels = sorted(usable, key=lambda label: -len(objects["train"][label]))[: MOST_CLASSES[task.family]]
        if len(labels) < 2:
            return None
        rows = []
        for split, count in SAMPLES.items():
            for number, label in enumerate(labels):
                chosen = objects[split][label][: count // len(labels)]
                rows += [(_cut_out(*found), number, split == "train") for found in chosen]
        images, classes, is_train = zip(*rows, strict=True)
        return Sample(list(images), np.array(classes), np.array(is_train))

    def accuracy(self, weights: Weights, size: Size) -> float:
        """The better of going by content alone, and by content and layout. There has to be a `sample`."""
        assert self.sample
        if (weights, size) not in self.accuracies:
            resized = (image.resize(size[::-1], Image.Resampling.BILINEAR) for image in self.sample.images)
            pixels = np.stack([np.asarray(image) for image in resized])
            features = self._embed(weights, size, pixels)
            content = _unit_rows(features["content"])
            both = np.hstack([content, _unit_rows(features["layout"])]) / 2**0.5
            self.accuracies[weights, size] = max(self._probed(rows, self.sample) for rows in (content, both))
        return self.accuracies[weights, size]

    @cached_property
    def _hardware(self) -> "Hardware":
        """Devices, hosts and threads can only be set up before TensorFlow's first op."""
        tpu = find_tpu(self.settings.train)  # sets what TensorFlow reads as it loads
        self._progress.start("loading TensorFlow", 0)
        from shardline.training.devices.execution import share_cores
        from shardline.training.devices.hardware import find_hardware

        hardware = find_hardware(self.settings.train, tpu)
        share_cores(hardware, backbone_mode(self.settings, pretrained=True))
        return hardware

    def _embed(self, weights: Weights, size: Size, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """The features that a classifier with these weights would read."""
        on_cpu = self._hardware.is_one_cpu
        from shardline.models.networks.build import build_network
        from shardline.models.weights.restore import restore
        from shardline.training.inputs.frozen_pass import FrozenPass, pays_to_compile

        spec = spec_for(weights.model_name, "classification", {0: ""}, size)
        network = build_network(spec, self._hardware.precision if on_cpu else "float32", blank_backbone=True)
        restore(network, weights)
        self._progress.start(f"trying {weights.model_name} at {max(size)} px", 0)
        if on_cpu and pays_to_compile(network, len(pixels)):
            return FrozenPass(network, self._progress)(pixels)
        return network.embed(pixels)

    def _probed(self, rows: np.ndarray, sample: Sample) -> float:
        """A classifier's trial has to show small differences, so its train part is judged by its eval part too."""
        from shardline.training.probe import NEVER_HELD_OUT, linear_probe

        # There are far more features than samples, so the probe works in the space that the samples span.
        variances, axes = np.linalg.eigh(rows @ rows.T)
        vectors = axes * np.sqrt(variances.clip(min=0) * len(rows))
        folds = np.where(sample.is_train, NEVER_HELD_OUT if TASKS[self.records.task].has_boxes else 1, 0)
        probed = linear_probe(vectors, sample.classes, folds, np.ones(len(rows), bool), SHRINKAGE)
        return float(np.mean((probed.likelihoods.argmax(axis=1) == sample.classes)[folds != NEVER_HELD_OUT]))


def _objects_by_class(records: Records, root: Root, split: str) -> dict[int, list[tuple[bytes, Instances]]]:
    objects = defaultdict(list)
    for encoded, labelled in islice(labelled_images(records.shards(root, split), records.task), MOST_RECORDS):
        for row, label in enumerate(labelled.classes.tolist()):
            objects[label].append((encoded, labelled[row : row + 1]))
    return objects


def _cut_out(encoded: bytes, one: Instances) -> Image.Image:
    image = Image.open(io.BytesIO(encoded)).convert("RGB")
    if one.boxes is None:
        return image
    top, left, bottom, right = one.boxes[0] * (image.height, image.width, image.height, image.width)
    half = max(bottom - top, right - left, 2) / 2
    y = (top + bottom) / 2
    x = (left + right) / 2
    return image.crop((x - half, y - half, x + half, y + half))


def _unit_rows(features: np.ndarray) -> np.ndarray:
    rows = features.reshape(len(features), -1).astype(np.float32)
    rows -= rows.mean(axis=0)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
