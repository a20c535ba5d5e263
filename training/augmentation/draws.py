"""The random numbers of an augmentation.

A batch's "seed" is one pair of numbers for all its images. In a batch of views it is a pair for each image instead, the
image's id and the view's number, so that a view is the same in whatever batch it comes.
"""

from shardline.models.runtime import tf


def draw(count: int, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """[count, images] numbers from -1 to 1. They are 0 for a view with the number 0, which stays as it is."""
    if seed.shape.rank == 1:
        return tf.random.stateless_uniform([count, images], seed, -1.0, 1.0)
    by_image = tf.map_fn(
        lambda own_seed: tf.random.stateless_uniform([count], own_seed, -1.0, 1.0), seed, fn_output_signature=tf.float32
    )
    return tf.where(seed[:, 1] == 0, 0.0, tf.transpose(by_image))


def is_mirrored(drawn: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Every other view is mirrored: with so few of them, chance would leave many images without a mirror."""
    return drawn < 0 if seed.shape.rank == 1 else seed[:, 1] % 2 == 1


def draw_rows(is_usable: tf.Tensor, count: int, seed: tf.Tensor) -> tf.Tensor:
    """[image, count] of each image's usable rows, with repeats. An image without any gets one that is not usable."""
    draws = tf.random.stateless_uniform([is_usable.shape[0], count, tf.shape(is_usable)[1]], seed)
    return tf.ensure_shape(tf.argmax(tf.where(is_usable[:, None], draws, -1.0), axis=-1), [is_usable.shape[0], count])
