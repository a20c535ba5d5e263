"""Detect in an image of any size: cut it as `models.tiling.Tiling` does, and run the network on the tiles.

The SavedModel has this in its graph. `exports/conversion.py` joins the same steps into an ONNX graph.
"""

from collections.abc import Callable, Mapping

from shardline.core.images import Size
from shardline.models.graph.merging import Detections, merge
from shardline.models.graph.preprocessing import checked_shape, on_canvas, refused_unless, resized, scaled_to_fit
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.models.tiling import CORE_SLACK, MAX_SLIVER_TILES, MAX_TILES, SLIVER_SHARE, Tiling

TILES_AT_ONCE = 4  # bounds the memory, whatever the size of the image

# From a batch of inputs and their extents to the serving signature's outputs, with boxes in 0–1 of the extents.
Detect = Callable[[tf.Tensor, tf.Tensor], Tensors]
Specs = Mapping[str, tf.TensorSpec]


def detect_in_tiles(image: tf.Tensor, spec: NetworkSpec, detect: Detect, averaged: Specs) -> Tensors:
    """One image's share of the serving signature's outputs. Those in `averaged` are means over its tiles."""
    tiling = spec.tiling
    assert tiling and spec.max_merged_detections
    shape = _within_tile_limit(checked_shape(image), tiling)
    windows, cores = windows_and_cores(shape, tiling)

    def detect_batch(start: tf.Tensor) -> tuple[Detections, Tensors]:
        batch = windows[start : start + TILES_AT_ONCE]
        inputs, extents = tf.map_fn(
            lambda window: _network_input(image, window, tiling, spec.image_size),
            batch,
            fn_output_signature=(tf.TensorSpec([*spec.image_size, 3]), tf.TensorSpec([2])),
            parallel_iterations=TILES_AT_ONCE if tf.inside_function() else 1,
        )
        outputs = detect(inputs, extents)
        sums = {name: tf.reduce_sum(outputs[name], axis=0) for name in averaged}
        return detections_in_image(outputs, batch, cores[start : start + TILES_AT_ONCE]), sums

    tiles = tf.shape(windows)[0]
    found, sums = _collect(detect_batch, tiles, averaged)
    means = {name: total / tf.cast(tiles, tf.float32) for name, total in sums.items()}
    return merge(found, tf.cast(shape, tf.float32), tiling, spec.max_merged_detections) | means


def _within_tile_limit(shape: tf.Tensor, tiling: Tiling) -> tf.Tensor:
    """`Tiling.check_size` in TensorFlow's ops."""
    is_sliver = tf.cast(tf.reduce_min(shape), tf.float32) < SLIVER_SHARE * tiling.side
    fits = tf.reduce_prod(_gaps(shape, tiling) + 1) <= tf.where(is_sliver, MAX_SLIVER_TILES, MAX_TILES)
    return refused_unless(fits, shape, f"The limit is {MAX_TILES:,} tiles, or {MAX_SLIVER_TILES} if it is very thin.")


def windows_and_cores(shape: tf.Tensor, tiling: Tiling) -> tuple[tf.Tensor, tf.Tensor]:
    """The corners of `Tiling.windows`, and of their cores. A core is the part that no other tile shows better."""
    rows, core_rows = _spans(shape[0], tiling)
    columns, core_columns = _spans(shape[1], tiling)
    windows = _grid(rows, columns)
    cores = _grid(core_rows, core_columns)
    if not tiling.whole_image:
        return windows, cores
    count = tf.where(tf.shape(windows)[0] > 1, 1, 0)
    whole = tf.tile(tf.pad(shape, [[2, 0]])[None], [count, 1])
    return tf.concat([windows, whole], axis=0), tf.concat([cores, tf.cast(whole, tf.float32)], axis=0)


def _spans(length: tf.Tensor, tiling: Tiling) -> tuple[tf.Tensor, tf.Tensor]:
    """Start and end of each tile along one axis, and of each core. Cores meet in the middle of the overlap."""
    side = tf.minimum(length, tiling.side)
    gaps = _gaps(length, tiling)
    starts = tf.range(gaps + 1) * (length - side) // tf.maximum(gaps, 1)
    ends = starts + side
    middles = tf.cast(starts[1:] + ends[:-1], tf.float32) / 2
    slack = CORE_SLACK * tiling.overlap
    core_starts = tf.concat([[0.0], middles - slack], axis=0)
    core_ends = tf.concat([middles + slack, [tf.cast(length, tf.float32)]], axis=0)
    return tf.stack([starts, ends], axis=1), tf.stack([core_starts, core_ends], axis=1)


def _gaps(length: tf.Tensor, tiling: Tiling) -> tf.Tensor:
    stride = tiling.side - tiling.overlap
    return (tf.maximum(length - tiling.side, 0) + stride - 1) // stride


def _grid(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The corners of every pair of spans, row by row."""
    ys = tf.repeat(rows, tf.shape(columns)[0], axis=0)
    xs = tf.tile(columns, [tf.shape(rows)[0], 1])
    return tf.stack([ys[:, 0], xs[:, 0], ys[:, 1], xs[:, 1]], axis=1)


def _network_input(image: tf.Tensor, window: tf.Tensor, tiling: Tiling, size: Size) -> tuple[tf.Tensor, tf.Tensor]:
    """As `preprocessing.prepare`, for one window."""
    part = image[window[0] : window[2], window[1] : window[3]]
    extent = tile_extent(window, tiling, size)
    return on_canvas(resized(part, extent), size), tf.cast(extent, tf.float32)


def tile_extent(window: tf.Tensor, tiling: Tiling, size: Size) -> tf.Tensor:
    """`Tiling.extent` in TensorFlow's ops."""
    shape = window[2:] - window[:2]
    return scaled_to_fit(shape, tf.maximum(shape, tiling.side), size)


def detections_in_image(outputs: Tensors, windows: tf.Tensor, cores: tf.Tensor) -> Detections:
    """The detections of a batch of tiles that have their centre in the tile's core.

    That drops every cut-off part of an object that is no longer than the overlap, since another tile shows it whole.
    """
    places = tf.where(tf.sequence_mask(outputs["num_detections"], tf.shape(outputs["detection_scores"])[1]))
    windows = tf.cast(tf.gather(windows, places[:, 0]), tf.float32)
    cores = tf.gather(cores, places[:, 0])
    origins = tf.tile(windows[:, :2], [1, 2])
    sides = tf.tile(windows[:, 2:] - windows[:, :2], [1, 2])
    boxes = origins + sides * tf.gather_nd(outputs["detection_boxes"], places)
    scores = tf.gather_nd(outputs["detection_scores"], places)
    classes = tf.gather_nd(outputs["detection_classes"], places)

    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    in_core = tf.reduce_all((centres >= cores[:, :2]) & (centres <= cores[:, 2:]), axis=1)
    return Detections(boxes, scores, classes, windows).take(tf.where(in_core)[:, 0])


def _collect(
    detect_batch: Callable[[tf.Tensor], tuple[Detections, Tensors]], tiles: tf.Tensor, summed: Specs
) -> tuple[Detections, Tensors]:
    """The detections and the sums of all batches, which run one after the other."""

    def add_batch(start: tf.Tensor, found: Detections, sums: Tensors) -> tuple[tf.Tensor, Detections, Tensors]:
        more, more_sums = detect_batch(start)
        joined = Detections(*(tf.concat(pair, axis=0) for pair in zip(found, more, strict=True)))
        return start + TILES_AT_ONCE, joined, {name: sums[name] + more_sums[name] for name in sums}

    nothing = Detections(tf.zeros([0, 4]), tf.zeros([0]), tf.zeros([0], tf.int32), tf.zeros([0, 4]))
    shapes = Detections(*(tf.TensorShape([None, *field.shape[1:]]) for field in nothing))
    _, found, sums = tf.while_loop(
        lambda start, *_: start < tiles,
        add_batch,
        (tf.constant(0), nothing, {name: tf.zeros(spec.shape) for name, spec in summed.items()}),
        shape_invariants=(tf.TensorShape([]), shapes, {name: spec.shape for name, spec in summed.items()}),
        parallel_iterations=1,
    )
    return found, sums
