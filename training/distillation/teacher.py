"""A trained model as a teacher: it gives its backbone's features for any image, and labels for an unlabelled one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from shardline.core.data.instances import Instances
from shardline.core.images import GREY, Size, decode_pixels
from shardline.core.parallel.overlap import in_threads
from shardline.core.progress import Progress
from shardline.models.card import read_card
from shardline.models.graph.preprocessing import resized
from shardline.models.networks.build import build_network
from shardline.models.networks.student import taught_shape
from shardline.models.runtime import tf
from shardline.models.weights.restore import restore
from shardline.models.weights.source import Weights
from shardline.store.feature_files import Arrays
from shardline.tasks import TASKS
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.frozen_pass import FrozenPass, pays_to_compile

IMAGES_AT_ONCE = 20
VECTORS_TO_FIT = 30_000  # from which the principal components are found
IMAGES_TO_FIT = (50, 2000)  # the least and the most
DOUBTFUL_SHARE = 0.5  # of its class's threshold. A box that scores between the two is neither object nor background


class Lesson(NamedTuple):
    """What the teacher makes of one image."""

    extent: Size
    features: np.ndarray  # in the rows and columns of `taught_shape`, with all of the teacher's channels
    prediction: Instances | None


class Teacher:
    def __init__(self, model: str, image_size: Size, hardware: Hardware, images: int, progress: Progress) -> None:
        """`model` is a SavedModel on this machine, for so many `images` in all, from records of `image_size`."""
        spec = read_card(model).spec
        self._progress = progress
        self._task = TASKS[spec.task]
        if self._task.has_boxes:  # its map has to lie over the student's
            spec = spec.model_copy(update={"image_size": image_size})
        self.shape = taught_shape(spec.task, image_size)
        precision = "float32" if hardware.kind == "tpu" else hardware.precision  # there it runs on the host
        self._network = network = build_network(spec, precision, blank_backbone=True)
        restore(network, Weights("shardline", spec.name, model, model))
        in_openvino = not hardware.accelerated and pays_to_compile(network, images)
        self._embed = FrozenPass(network, progress) if in_openvino else network.embed
        self._predict = tf.function(self._predictions, autograph=False)

    def lessons(self, encoded_images: Iterable[bytes], predicts: bool) -> Iterator[Lesson]:
        """For the images of some records, in order."""
        decoded = in_threads(partial(decode_pixels, white_level=None), encoded_images)
        while images := list(islice(decoded, IMAGES_AT_ONCE)):
            extents = [(image.shape[0], image.shape[1]) for image in images]
            size = self._network.spec.image_size
            if not self._task.has_boxes:  # a classifier has a size of its own
                images = [resized(image, size).numpy() for image in images]
            canvases = np.full((len(images), *size, 3), GREY, np.uint8)
            for canvas, image in zip(canvases, images, strict=True):
                canvas[: image.shape[0], : image.shape[1]] = image
            features = self._embed(canvases)
            outputs = self._predict(features, np.array(extents, np.float32)) if predicts else None
            predictions = self._task.read_outputs(outputs) if outputs else [None] * len(images)
            yield from map(Lesson, extents, self._deepest(features), predictions)
            self._progress.advance(len(images))

    def labels(self, prediction: Instances, thresholds: Mapping[int, float]) -> Instances:
        if not self._task.has_boxes:
            return self._task.answers(prediction, thresholds)
        answers = self._task.answers(prediction, {label: DOUBTFUL_SHARE * least for label, least in thresholds.items()})
        least_scores = np.array([thresholds[label] for label in answers.classes.tolist()])
        return replace(answers, difficult=least_scores > answers.scores)

    def _predictions(self, features: Arrays, extents: tf.Tensor) -> Arrays:
        return self._network.predictions(self._network.outputs(features), extents)

    def _deepest(self, features: Arrays) -> np.ndarray:
        if "content" in features:
            return features["content"].astype(np.float32)[:, None, None]
        maps = features[max(name for name in features if name.isdecimal())].astype(np.float32)
        return np.asarray(tf.image.resize(maps, self.shape[:2]))


class Projection:
    """To the features' first principal components, in 8 bits, which take less room than the image does."""

    def __init__(self, sample: list[Lesson], channels: int) -> None:
        rng = np.random.default_rng(0)
        cells = (lesson.features.reshape(-1, lesson.features.shape[-1]) for lesson in sample)
        share = VECTORS_TO_FIT // len(sample)
        vectors = np.concatenate([own[rng.permutation(len(own))[:share]] for own in cells])
        self._mean = vectors.mean(axis=0)
        variances, directions = np.linalg.eigh(np.cov(vectors, rowvar=False, bias=True))
        variances = np.maximum(variances[-channels:], 1e-4 * variances[-1] + 1e-12)
        # Half-way to whitening: what tells similar classes apart lies in the later components.
        self._matrix = (directions[:, -channels:] / variances**0.25).astype(np.float32)

    @staticmethod
    def images_to_fit(shape: tuple[int, int, int]) -> int:
        return int(np.clip(VECTORS_TO_FIT // (shape[0] * shape[1]), *IMAGES_TO_FIT))

    def __call__(self, lesson: Lesson) -> bytes:
        """Only each cell's direction is kept."""
        projected = (lesson.features - self._mean) @ self._matrix
        largest = np.maximum(np.abs(projected).max(axis=-1, keepdims=True), 1e-12)
        return bytes(np.round(127 * projected / largest).astype(np.int8).tobytes())
