"""A short trial of a frozen backbone: how well a linear model on its features tells the data's classes apart."""

import io
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardline.core.parallel.overlap import two_at_a_time
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.catalog import find_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.models.weights.restore import restore
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.inputs.objects import labelled_images

SIDE = 128
MOST_RECORDS = 1000  # of each split are looked through
MOST_CLASSES = 10
SAMPLES = {"train": 120, "eval": 80}  # shared equally among the classes
LEAST_PER_CLASS = 2  # in each split
BATCH_SIZE = 10
RIDGE = 0.1


class Sample(NamedTuple):
    pixels: np.ndarray  # [sample, SIDE, SIDE, 3]: whole images, or the squares around boxes
    classes: np.ndarray
    is_train: np.ndarray


class _Object(NamedTuple):
    encoded: bytes
    corners: tuple[float, ...] | None  # in 0–1; None for the whole image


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
            rows += [
                (_pixels(found), label, split == "train") for found in objects[split][label][: count // len(labels)]
            ]
    return Sample(*map(np.array, zip(*rows, strict=True)))


def probe_accuracy(backbone: str, sample: Sample, progress: Progress) -> float:
    """On the sample's eval part: the better of going by content alone, and by content and layout."""
    features = _features(backbone, sample.pixels, progress)
    content = _similarities(features["content"])
    layout = _similarities(features["layout"])
    return max(_ridge_accuracy(content, sample), _ridge_accuracy((content + layout) / 2, sample))


def _objects_by_class(records: Records, root: Root, split: str) -> dict[int, list[_Object]]:
    objects = defaultdict(list)
    for encoded, classes, boxes in islice(labelled_images(records.shards(root, split), records.task), MOST_RECORDS):
        for number, label in enumerate(classes.tolist()):
            objects[label].append(_Object(encoded, None if boxes is None else tuple(boxes[number])))
    return objects


def _pixels(found: _Object) -> np.ndarray:
    image = Image.open(io.BytesIO(found.encoded)).convert("RGB")
    if found.corners:
        top, left, bottom, right = np.array(found.corners) * (image.height, image.width, image.height, image.width)
        half = max(bottom - top, right - left, 2) / 2
        y = (top + bottom) / 2
        x = (left + right) / 2
        image = image.crop((x - half, y - half, x + half, y + half))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _features(backbone: str, pixels: np.ndarray, progress: Progress) -> dict[str, np.ndarray]:
    """Those that a classifier on this backbone would read."""
    architecture = find_model(backbone, "classification").architecture
    spec = NetworkSpec(
        task="classification",
        name=backbone,
        architecture=architecture,
        backbone=backbone,
        labels={0: ""},
        image_size=(SIDE, SIDE),
    )
    network = build_network(spec, blank_backbone=True)
    restore(network, find_weights(ModelSettings(name=backbone), progress))
    signature = [tf.TensorSpec([None, SIDE, SIDE, 3], tf.uint8)]
    extract = tf.function(network.features, input_signature=signature, autograph=False)
    progress.start(f"trying {backbone}", len(pixels))
    batches = []
    for batch in two_at_a_time(extract, np.split(pixels, range(BATCH_SIZE, len(pixels), BATCH_SIZE))):
        batches.append(batch)
        progress.advance(len(batch["content"]))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _similarities(features: np.ndarray) -> np.ndarray:
    rows = features.reshape(len(features), -1)
    rows = rows - rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    return rows @ rows.T


def _ridge_accuracy(similarities: np.ndarray, sample: Sample) -> float:
    train = sample.is_train
    labels = np.unique(sample.classes)
    wanted = sample.classes[train, None] == labels
    weights = np.linalg.solve(similarities[train][:, train] + RIDGE * np.eye(train.sum()), wanted - wanted.mean(axis=0))
    predicted = labels[(similarities[~train][:, train] @ weights).argmax(axis=1)]
    return float(np.mean(predicted == sample.classes[~train]))
