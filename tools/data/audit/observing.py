"""Run the network over every fold. A detector's top first learns from the other folds, on a short schedule."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardline.core.progress import Progress
from shardline.core.settings.schema import AugmentSettings, Settings
from shardline.dataset.records.tiles import Tile
from shardline.inference.runtimes.runtime import by_image
from shardline.inference.runtimes.tile_merging import merge_tiles
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.tiling import Window
from shardline.models.weights.restore import restore
from shardline.models.weights.source import Weights
from shardline.store.root import Root
from shardline.tasks.prediction import Prediction
from shardline.tools.data.audit.evidence import Evidence, Place
from shardline.tools.data.audit.fold_records import Fold
from shardline.tools.data.audit.pooling import Features, box_vectors, image_vector
from shardline.training.batch import Batch
from shardline.training.design import design_network
from shardline.training.devices.hardware import find_hardware
from shardline.training.inputs.feed import Feed
from shardline.training.inputs.feeds import Feeds
from shardline.training.plan import plan_phases
from shardline.training.step import TrainStep, prediction_step

STEPS_SHARE = 0.4  # of a run's steps, for each fold


@tf.autograph.experimental.do_not_convert  # nothing here branches on a tensor, and converting takes seconds
def observe(
    folds: list[Fold], train_share: float, weights: Weights, root: Root, settings: Settings, progress: Progress
) -> Evidence:
    """`train_share` is the share of the images that a run would train on."""
    observer = _Observer(folds, train_share, weights, root, _frozen_and_plain(settings), progress)
    if folds[0].records.task == "classification":
        return observer.observe_images()
    return observer.observe_boxes()


def _frozen_and_plain(settings: Settings) -> Settings:
    """Each image takes one pass of the backbone. Mosaics stay, since they are cut from the features."""
    plain = AugmentSettings(
        flip=False, zoom=0, shift=0, rotation=0, contrast=0, colour=0, mosaic=settings.augment.mosaic
    )
    train = settings.train.model_copy(update={"backbone": "frozen"})
    return settings.model_copy(update={"augment": plain, "train": train})


class _Observer:
    def __init__(
        self,
        folds: list[Fold],
        train_share: float,
        weights: Weights,
        root: Root,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._folds = folds
        self._root = root
        self._settings = settings
        self._progress = progress
        self._hardware = hardware = find_hardware(settings.train, tpu=None)
        spec = design_network(folds[0].records, weights)
        keras.utils.set_random_seed(settings.train.seed)
        with hardware.strategy.scope():
            self._network = build_network(spec, hardware.precision, blank_backbone=True)
            restore(self._network, weights)
        self._extract = tf.function(self._network.features, autograph=False)
        images = sum(split.images for split in folds[0].records.splits.values())
        [self._phase] = plan_phases(spec, settings, math.ceil(images * train_share), True, hardware.replicas)

    def observe_images(self) -> Evidence:
        evidence = Evidence()
        self._progress.start("reading features", sum(len(fold.tiles) for fold in self._folds))
        for fold in self._folds:
            for tiles, batch in self._held_out(fold, self._feed(fold, self._phase.steps)):
                for tile, features in zip(tiles, _rows(batch["features"]), strict=False):
                    evidence.vectors[Place(tile.original.name)] = image_vector(features)
        return evidence

    def observe_boxes(self) -> Evidence:
        phase = replace(self._phase, steps=math.ceil(self._phase.steps * STEPS_SHARE))
        step = TrainStep(self._network, self._hardware, phase, self._settings)
        predict = prediction_step(self._network, self._hardware)
        # Putting the variables back costs less than tracing a step for each fold.
        variables = [*self._network.variables["top"], *step.optimizer.variables()]
        untrained = [variable.numpy() for variable in variables]
        evidence = Evidence()
        for number, fold in enumerate(self._folds, start=1):
            for variable, value in zip(variables, untrained, strict=True):
                variable.assign(value)
            feed = self._feed(fold, phase.steps)
            self._progress.start(f"training for fold {number} of {len(self._folds)}", phase.steps, "steps")
            self._train(step, feed, phase.steps)
            self._progress.start(f"detecting in fold {number} of {len(self._folds)}", len(fold.tiles))
            collector = _BoxCollector(fold, self._network.spec.max_merged_detections)
            with step.averaged():
                for tiles, batch in self._held_out(fold, feed):
                    collector.add(tiles, batch, by_image(predict(batch)))
            evidence.vectors |= collector.vectors
            evidence.detections |= collector.detections()
        return evidence

    def _feed(self, fold: Fold, steps: int) -> Feed:
        feeds = Feeds(self._network, self._hardware, fold.records, self._root, self._settings, self._progress)
        feeds.eval = replace(feeds.eval, images=len(fold.tiles))  # all of them, where a run scores a sample
        phase = replace(self._phase, steps=steps)
        return feeds.for_phase(phase, self._settings.train.seed, skip=0, may_fill_device=False)  # folds share one step

    def _train(self, step: TrainStep, feed: Feed, steps: int) -> None:
        batches = feed.train()
        while steps:
            done, _, _ = step.run(batches, steps)
            steps -= done
            self._progress.advance(done)

    def _held_out(self, fold: Fold, feed: Feed) -> Iterator[tuple[list[Tile], Batch]]:
        """The fold's tiles with their "features" and "extents". The last batch may have rows to spare."""
        start = 0
        for batch in feed.eval():
            features = batch["features"] if "features" in batch else self._extract(batch["images"])
            tiles = fold.tiles[start : start + len(batch["extents"])]
            yield tiles, {"features": features, "extents": batch["extents"]}
            start += len(tiles)
            self._progress.advance(len(tiles))


class _BoxCollector:
    """Puts together what was seen in the tiles of one fold's images."""

    def __init__(self, fold: Fold, most_merged: int | None) -> None:
        self._fold = fold
        self._most_merged = most_merged
        self._predictions: dict[str, dict[Window, Prediction]] = defaultdict(dict)
        self._best_shown: dict[Place, float] = defaultdict(float)
        self.vectors: dict[Place, np.ndarray] = {}

    def add(self, tiles: list[Tile], batch: Batch, predictions: list[Prediction]) -> None:
        maps = {name: values for name, values in batch["features"].items() if name.isdigit()}  # the backbone's levels
        rows = zip(tiles, _rows(maps), np.asarray(batch["extents"]), predictions, strict=False)
        for tile, features, extent, prediction in rows:
            name = tile.original.name
            self._predictions[name][tile.window] = prediction
            for box, (shown, vector) in box_vectors(tile, features, extent, self._fold.records.image_size).items():
                if shown > self._best_shown[Place(name, box)]:
                    self._best_shown[Place(name, box)] = shown
                    self.vectors[Place(name, box)] = vector

    def detections(self) -> dict[str, Prediction]:
        tiling = self._fold.records.tiling
        shapes = {tile.original.name: (tile.original.height, tile.original.width) for tile in self._fold.tiles}
        detections = {}
        for name, by_window in self._predictions.items():
            if tiling and self._most_merged:
                detections[name] = merge_tiles(by_window, shapes[name], tiling, self._most_merged)
            else:
                [detections[name]] = by_window.values()
        return detections


def _rows(features: Batch) -> list[Features]:
    """A batch's features, image by image."""
    columns = [np.asarray(values) for values in features.values()]
    return [dict(zip(features, row, strict=True)) for row in zip(*columns, strict=True)]
