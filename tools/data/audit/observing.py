"""Run the network over every fold. A detector's top first learns from the other folds, on a short schedule."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from shardline.core.data.instances import Instances
from shardline.core.images import Size
from shardline.core.progress import Progress
from shardline.core.settings.schema import AugmentSettings, Settings
from shardline.dataset.records.tiles import Tile
from shardline.inference.runtimes.tile_merging import merge_tiles
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.models.tiling import Window
from shardline.models.weights.source import Weights
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.tools.data.audit.evidence import Evidence, Place
from shardline.tools.data.audit.fold_records import Fold
from shardline.tools.data.audit.pooling import Features, box_vectors, image_vector
from shardline.training.batch import Batch
from shardline.training.design import design_network
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import find_hardware
from shardline.training.inputs.feed import Feed
from shardline.training.inputs.feeds import Feeds
from shardline.training.learner import Learner, snapshot
from shardline.training.plan import Phase, plan_phases
from shardline.training.step import prediction_step

STEPS_SHARE = 0.4  # of a run's steps, for each fold


@tf.autograph.experimental.do_not_convert  # nothing here branches on a tensor, and converting takes seconds
def observe(
    folds: list[Fold], train_share: float, weights: Weights, root: Root, settings: Settings, progress: Progress
) -> Evidence:
    """`train_share` is the share of the images that a run would train on."""
    settings = _frozen_and_plain(settings)
    hardware = find_hardware(settings.train, tpu=None)
    spec = design_network(folds[0].records, weights)
    learner = Learner(spec, weights, hardware, settings.train.seed)
    images = sum(split.images for split in folds[0].records.splits.values())
    [phase] = plan_phases(spec, settings, math.ceil(images * train_share), True, hardware.replicas)
    execution = plan_execution(hardware, phase, spec)
    if execution.feature_cache == "device":  # the folds share one step, which would hold the first one's features
        execution = replace(execution, feature_cache=None)

    def feed_of(fold: Fold, phase: Phase) -> Feed:
        feeds = Feeds(learner.network, hardware, fold.records, root, settings, progress)
        feeds.eval = replace(feeds.eval, images=len(fold.tiles))  # all of them, where a run scores a sample
        return feeds.for_phase(phase, execution, seed=settings.train.seed)

    evidence = Evidence()
    if not spec.has_boxes:
        progress.start("reading features", sum(len(fold.tiles) for fold in folds))
        for fold in folds:
            for tiles, batch in _embedded(learner.network, fold, feed_of(fold, phase), progress):
                for tile, features in zip(tiles, _rows(batch["features"]), strict=False):
                    evidence.vectors[Place(tile.original.name)] = image_vector(features)
                    evidence.content_width = len(features["content"])
        return evidence

    phase = replace(phase, steps=math.ceil(phase.steps * STEPS_SHARE))
    predict = prediction_step(learner.network, hardware)
    rewind = snapshot(learner.network.variables["top"])
    for number, fold in enumerate(folds, start=1):
        rewind()
        with closing(feed_of(fold, phase)) as feed:
            progress.start(f"training for fold {number} of {len(folds)}", phase.steps, "steps")
            step = learner.fit(phase, execution, settings, feed, progress)
        progress.start(f"detecting in fold {number} of {len(folds)}", len(fold.tiles))
        with step.averaged():
            _add_boxes(evidence, spec, _embedded(learner.network, fold, feed, progress), predict)
    return evidence


def _frozen_and_plain(settings: Settings) -> Settings:
    """Each image takes one pass of the backbone. Mosaics stay, since they are cut from the features."""
    plain = AugmentSettings(
        flip=False, zoom=0, shift=0, rotation=0, contrast=0, colour=0, mosaic=settings.augment.mosaic
    )
    train = settings.train.model_copy(update={"backbone": "frozen"})
    return settings.model_copy(update={"augment": plain, "train": train})


def _embedded(network: Network, fold: Fold, feed: Feed, progress: Progress) -> Iterator[tuple[list[Tile], Batch]]:
    """The fold's tiles with their "features" and "extents". The last batch may have rows to spare."""
    start = 0
    for batch in feed.eval():
        features = batch.get("features") or network.embed(batch["images"].numpy())
        tiles = fold.tiles[start : start + len(batch["extents"])]
        yield tiles, {"features": features, "extents": np.asarray(batch["extents"])}
        start += len(tiles)
        progress.advance(len(tiles))


def _add_boxes(
    evidence: Evidence,
    spec: NetworkSpec,
    batches: Iterator[tuple[list[Tile], Batch]],
    predict: Callable[[Batch], Tensors],
) -> None:
    """Put together what was seen in the tiles of one fold's images."""
    found: dict[tuple[str, Size], dict[Window, Instances]] = defaultdict(dict)
    best_shown: dict[Place, float] = defaultdict(float)
    for tiles, batch in batches:
        maps = {name: values for name, values in batch["features"].items() if name.isdigit()}  # the backbone's levels
        predictions = TASKS[spec.task].read_outputs(predict(batch))
        for tile, features, extent, prediction in zip(tiles, _rows(maps), batch["extents"], predictions, strict=False):
            image = tile.original
            found[image.name, (image.height, image.width)][tile.window] = prediction
            for box, (shown, vector) in box_vectors(tile, features, extent, spec.image_size).items():
                place = Place(image.name, box)
                if shown > best_shown[place]:
                    best_shown[place] = shown
                    evidence.vectors[place] = vector
    for (name, shape), by_window in found.items():
        if spec.tiling and spec.max_merged_detections:
            evidence.detections[name] = merge_tiles(by_window, shape, spec.tiling, spec.max_merged_detections)
        else:
            [evidence.detections[name]] = by_window.values()


def _rows(features: Features) -> list[Features]:
    """A batch's features, image by image."""
    return [dict(zip(features, row, strict=True)) for row in zip(*features.values(), strict=True)]
