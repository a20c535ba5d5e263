"""A short trial of a frozen backbone: how well a linear probe on its features tells the data's classes apart."""

import io
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardline.core.data.instances import Instances
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.catalog import spec_for
from shardline.models.networks.build import build_network
from shardline.models.weights.restore import restore
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.inputs.objects import labelled_images
from shardline.training.probe import NEVER_HELD_OUT, linear_probe

SIDE = 128
MOST_RECORDS = 1000  # of each split are looked through
MOST_CLASSES = 10
SAMPLES = {"train": 120, "eval": 80}  # shared equally among the classes
LEAST_PER_CLASS = 2  # in each split
SHRINKAGE = 0.15


class Sample(NamedTuple):
    pixels: np.ndarray  # [sample, SIDE, SIDE, 3]: whole images, or the squares around boxes
    classes: np.ndarray
    is_train: np.ndarray


def draw_sample(records: Records, root: Root) -> Sample | None:
    """From the most common classes. None unless two of them are in both splits."""
    objects = {split: _objects_by_class(records, root, split) for split in SAMPLES}
    usable = [
        label for label in records.labels if all(len(objects[split][label]) >= LEAST_PER_CLASS for split in SAMPLES)
    ]
    labels = sorted(usable, key=lambda label: -len(objects["train"][label]))[:MOST_CLASSES]
    if len(labels) < 2:
        return None
    rows = []
    for split, count in SAMPLES.items():
        for label in labels:
            chosen = objects[split][label][: count // len(labels)]
            rows += [(_pixels(*found), label, split == "train") for found in chosen]
    return Sample(*map(np.array, zip(*rows, strict=True)))


def probe_accuracy(backbone: str, sample: Sample, progress: Progress) -> float:
    """On the sample's eval part: the better of going by content alone, and by content and layout."""
    features = _embed(backbone, sample.pixels, progress)
    content = _unit_rows(features["content"])
    both = np.hstack([content, _unit_rows(features["layout"])]) / 2**0.5
    return max(_accuracy(content, sample), _accuracy(both, sample))


def _objects_by_class(records: Records, root: Root, split: str) -> dict[int, list[tuple[bytes, Instances]]]:
    objects = defaultdict(list)
    for encoded, labelled in islice(labelled_images(records.shards(root, split), records.task), MOST_RECORDS):
        for row, label in enumerate(labelled.classes.tolist()):
            objects[label].append((encoded, labelled[row : row + 1]))
    return objects


def _pixels(encoded: bytes, one: Instances) -> np.ndarray:
    image = Image.open(io.BytesIO(encoded)).convert("RGB")
    if one.boxes is not None:
        top, left, bottom, right = one.boxes[0] * (image.height, image.width, image.height, image.width)
        half = max(bottom - top, right - left, 2) / 2
        y = (top + bottom) / 2
        x = (left + right) / 2
        image = image.crop((x - half, y - half, x + half, y + half))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _embed(backbone: str, pixels: np.ndarray, progress: Progress) -> dict[str, np.ndarray]:
    """The features that a classifier on this backbone would read."""
    network = build_network(spec_for(backbone, "classification", {0: ""}, (SIDE, SIDE)), blank_backbone=True)
    restore(network, find_weights(ModelSettings(name=backbone), progress))
    progress.start(f"trying {backbone}", 0)
    return network.embed(pixels)


def _unit_rows(features: np.ndarray) -> np.ndarray:
    rows = features.reshape(len(features), -1)
    rows = rows - rows.mean(axis=0)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def _accuracy(rows: np.ndarray, sample: Sample) -> float:
    # There are far more features than samples, so the probe works in the space that the samples span.
    variances, axes = np.linalg.eigh(rows @ rows.T)
    vectors = axes * np.sqrt(variances.clip(min=0) * len(rows))
    _, classes = np.unique(sample.classes, return_inverse=True)
    probed = linear_probe(vectors, classes, np.where(sample.is_train, NEVER_HELD_OUT, 0), sample.is_train, SHRINKAGE)
    return float(np.mean((probed.likelihoods.argmax(axis=1) == classes)[~sample.is_train]))
