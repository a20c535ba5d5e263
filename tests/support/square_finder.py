"""A runtime that finds a coloured square with NumPy, for quick tests of what is built on a model."""

import io
from pathlib import Path

import numpy as np
from networks import COLOURS, spec_of
from PIL import Image

from shardline.core.data.instances import Instances
from shardline.inference.runtimes.runtime import Runtime
from shardline.models.card import ModelCard
from shardline.tasks.classification.task import from_probabilities

LABELS = {1: "blue", 2: "red"}
SCORE = 0.75
BOX = [0.25, 0.125, 0.75, 0.5]  # where `square` puts it


def square(colour="red", height=48, width=64):
    pixels = np.full((height, width, 3), 128, np.uint8)
    if colour:
        pixels[height // 4 : height * 3 // 4, width // 8 : width // 2] = COLOURS[colour]
    return pixels


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=95)


class SquareFinder(Runtime):
    def __init__(self, location="squares", task="detection", labels=LABELS):
        thresholds = dict.fromkeys(labels, 0.5) if task == "detection" else {}
        super().__init__(location, ModelCard(spec=spec_of(task, labels=labels), settings={}, thresholds=thresholds))
        self.batch_sizes = []

    def predict(self, images):
        self.batch_sizes.append(len(images))
        return [self._predict(image) for image in images]

    def _predict(self, image):
        boxes = {}
        for class_id, name in LABELS.items():
            rows, columns = np.nonzero(np.abs(image.astype(int) - COLOURS[name]).max(axis=2) < 60)
            if len(rows):
                corners = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
                boxes[class_id] = np.divide(corners, 2 * image.shape[:2])
        if self.card.spec.task == "classification":
            return from_probabilities(np.array([0, *(SCORE if key in boxes else 0.25 for key in LABELS)]))
        class_ids = np.array(list(boxes), int)
        return Instances(class_ids, np.reshape(list(boxes.values()), (-1, 4)), np.full(len(boxes), SCORE))
