"""Mosaic: an image made of four rectangles, each cut from another image of the batch.

The cuts fall between the cells of the coarsest feature map, so it works on cached features as it does on pixels.
"""

import math
from typing import NamedTuple

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.models.sizing import SIZE_STEP
from shardline.training.batch import Batch
from shardline.training.targets import targets_for
from shardline.training.targets.detection import BoxTargets, cut_targets
from shardline.training.targets.taught import TEACHER

QUARTERS = [(False, False), (False, True), (True, False), (True, True)]  # below the cut, right of the cut
EVERYWHERE = (-1e9, -1e9, 1e9, 1e9)
NOWHERE = (0.0, 0.0, 0.0, 0.0)


class Piece(NamedTuple):
    """In pixels of the canvas."""

    region: tf.Tensor  # ymin, xmin, ymax, xmax in the mosaic
    shift: tf.Tensor  # down and across, from where it was in its own image


def mosaic(network: Network, settings: AugmentSettings, batch: Batch, on_host: bool) -> Batch:
    targets = targets_for(network)
    if not (settings.mosaic and isinstance(targets, BoxTargets)):
        return batch
    size = network.spec.image_size
    kind = "features" if "features" in batch else "images"
    images = batch["extents"].shape[0]
    piece_seed, choice_seed = tf.unstack(tf.random.experimental.stateless_split(batch["seed"], 2))
    pieces = _draw_pieces(size, piece_seed)
    chosen = tf.random.stateless_uniform([images], choice_seed) < settings.mosaic

    def join(maps: tf.Tensor) -> tf.Tensor:
        rows, columns = maps.shape[1:3]
        strides = [size[0] // rows, size[1] // columns]
        joined = maps
        for number, piece in enumerate(pieces):
            moved = tf.roll(maps, [-number, *tf.unstack(piece.shift // strides)], axis=[0, 1, 2])
            covered = chosen[:, None, None] & _mask(piece.region // [*strides, *strides], rows, columns)
            joined = tf.where(covered[..., None], moved, joined)
        return joined

    def join_by_gathering(maps: tf.Tensor) -> tf.Tensor:
        """A CPU does better to number the strips that no cut divides, join the numbers, and copy each strip once."""
        grid = [*maps.shape[:2], size[1] // SIZE_STEP]
        strips = tf.reshape(maps, [math.prod(grid), -1])
        numbers = tf.reshape(tf.range(math.prod(grid)), [*grid, 1])
        return tf.reshape(tf.gather(strips, join(numbers)), maps.shape)

    taught = {name: maps for name, maps in batch["targets"].items() if name == TEACHER}
    joined, taught = tf.nest.map_structure(join_by_gathering if on_host else join, (batch[kind], taught))
    return batch | {kind: joined, "targets": _targets(targets, batch, pieces, chosen) | taught}


def _draw_pieces(size: tuple[int, int], seed: tf.Tensor) -> list[Piece]:
    cells = tf.constant(size) // SIZE_STEP
    cut_draw, *source_draws = tf.unstack(tf.random.stateless_uniform([1 + len(QUARTERS), 2], seed))
    cut = tf.cast(tf.round((0.25 + cut_draw / 2) * tf.cast(cells, tf.float32)), tf.int32)
    pieces = []
    for quarter, draw in zip(QUARTERS, source_draws, strict=True):
        past_cut = tf.constant(quarter)
        start = tf.where(past_cut, cut, 0)
        end = tf.where(past_cut, cells, cut)
        source = tf.cast(draw * tf.cast(cells - (end - start) + 1, tf.float32), tf.int32)
        pieces.append(Piece(tf.concat([start, end], axis=0) * SIZE_STEP, (start - source) * SIZE_STEP))
    return pieces


def _mask(region: tf.Tensor, rows: int, columns: int) -> tf.Tensor:
    top, left, bottom, right = tf.unstack(region)
    row = tf.range(rows)[:, None]
    column = tf.range(columns)
    return (row >= top) & (row < bottom) & (column >= left) & (column < right)


def _targets(targets: BoxTargets, batch: Batch, pieces: list[Piece], chosen: tf.Tensor) -> Tensors:
    """Room for the objects of all four images, so that none is lost."""
    parts = []
    for number, piece in enumerate(pieces):
        rolled = {name: tf.roll(batch["targets"][name], -number, 0) for name in targets.columns}
        objects = targets.shift(rolled, tf.where(chosen[:, None], tf.cast(piece.shift, tf.float32), 0.0))
        # An image that stays whole keeps all of its own boxes, and gets none of the others'.
        whole = tf.constant(EVERYWHERE if number == 0 else NOWHERE)
        region = tf.where(chosen[:, None, None], tf.cast(piece.region, tf.float32), whole)
        parts.append(objects | cut_targets(objects["boxes"], objects["classes"], region))
    return {name: tf.concat([part[name] for part in parts], axis=1) for name in parts[0]}
