"""TensorFlow's antialiased resize, in ops that every ONNX runtime has.

ONNX has such a resize of its own, but not every runtime antialiases when it is asked to.
"""

from shardline.core.images import GREY, Size
from shardline.models.runtime import tf

BAND = 8  # new rows that one matrix product makes. It reads only the old rows under them


def resize_onto_canvas(images: tf.Tensor, extent: tf.Tensor, size: Size) -> tf.Tensor:
    """A batch resized to `extent`, in the top left corner of a grey float32 canvas of `size`, with channels first.

    It computes in the images' type. uint8 is several times faster than float32, and up to a few levels off.
    """
    batch, height, width, _ = tf.unstack(tf.shape(images))
    # Transposing plain matrices is much faster than moving pixels of three values each.
    rows = _resize_rows(tf.reshape(images, [batch, height, width * 3]), extent[0])
    row_count = tf.shape(rows)[1]
    columns = _resize_rows(tf.reshape(tf.transpose(rows, [0, 2, 1]), [batch, width, 3 * row_count]), extent[1])
    planes = tf.reshape(tf.transpose(columns, [0, 2, 1]), [batch, 3, row_count, -1])
    resized = tf.round(tf.cast(planes[:, :, : extent[0], : extent[1]], tf.float32))
    missing = size - extent
    return tf.pad(resized, [[0, 0], [0, 0], [0, missing[0]], [0, missing[1]]], constant_values=GREY)


def _resize_rows(matrices: tf.Tensor, new_height: tf.Tensor) -> tf.Tensor:
    """The result has whole bands. Cutting off the rest takes a copy, which is cheaper once both sides are small."""
    batch, height, width = tf.unstack(tf.shape(matrices))
    sources, weights = _triangle_filter(height, new_height)
    old_rows = tf.gather(matrices, sources, axis=1)
    bands = _product_in_uint8(weights, old_rows) if matrices.dtype == tf.uint8 else weights @ old_rows
    return tf.reshape(bands, [batch, -1, width])


def _product_in_uint8(weights: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Tracing makes one op of it. Rounding the running sums keeps each row's weights at a sum of 1."""
    ends = tf.cumsum(weights, axis=2) * 255
    steps = tf.round(ends) - tf.round(tf.pad(ends, [[0, 0], [0, 0], [1, 0]])[:, :, :-1])
    sums = tf.matmul(tf.cast(steps, tf.uint8), rows, output_type=tf.int32)
    return tf.cast(tf.round(tf.cast(sums, tf.float32) / 255), tf.uint8)


def _triangle_filter(height: tf.Tensor, new_height: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The numbers of the old rows under each band, and their weights of shape [band, new row, old row]."""
    height = tf.cast(height, tf.float32)
    step = height / tf.cast(new_height, tf.float32)
    radius = tf.maximum(step, 1.0)
    new_rows = tf.range((new_height + BAND - 1) // BAND * BAND)
    new_rows = tf.minimum(new_rows, new_height - 1)  # the last band is filled up with copies
    centres = tf.reshape((tf.cast(new_rows, tf.float32) + 0.5) * step - 0.5, [-1, BAND, 1])

    span = tf.cast(tf.math.ceil((BAND - 1) * step + 2 * radius), tf.int32)
    sources = tf.floor(centres[:, :1] - radius) + 1 + tf.cast(tf.range(span), tf.float32)
    inside = tf.minimum(tf.maximum(sources, 0.0), height - 1)
    weights = tf.where(tf.equal(sources, inside), tf.nn.relu(radius - tf.abs(sources - centres)), 0.0)
    return tf.cast(inside[:, 0], tf.int32), weights / tf.reduce_sum(weights, axis=2, keepdims=True)
