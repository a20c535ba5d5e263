"""Augmentation as a list of operations on a batch. A new one is a module in this folder, and an entry below."""

from collections.abc import Callable

from shardline.core.parallel.resources import usable_cores
from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.models.spec import FINEST_LEVEL
from shardline.training.augmentation.colour import colour
from shardline.training.augmentation.mask_crops import mask_crops
from shardline.training.augmentation.mosaic import QUARTERS, mosaic
from shardline.training.augmentation.object_crops import object_crops
from shardline.training.augmentation.warp import warp
from shardline.training.batch import Batch

# Each takes the network, the settings, a batch with its "seed", and whether it runs on this host. There it keeps uint8
# and may call Python. Elsewhere it needs static shapes and ops that XLA compiles.
Operation = Callable[[Network, AugmentSettings, Batch, bool], Batch]

# Each of these changes an image by itself. Given cached features in place of images, it only moves the targets.
IMAGE_OPERATIONS: list[Operation] = [warp, colour]
# These are drawn anew for each batch, and work on cached feature maps as they do on pixels.
BATCH_OPERATIONS: list[Operation] = [mosaic, object_crops, mask_crops]
SEED_SPACING = 2**32  # past any run's seed, so that no two operations draw the same numbers


def with_recipe_defaults(settings: AugmentSettings, network: Network) -> AugmentSettings:
    recipe = network.recipe
    defaults = {"colour": recipe.colour, "mosaic": recipe.mosaic, "zoom": recipe.zoom}
    pyramid = network.spec.pyramid
    if pyramid and pyramid.levels and pyramid.levels[0] > FINEST_LEVEL:
        defaults["mosaic"] = 0  # all objects are large, and it would cut most of them apart
    return settings.model_copy(update={name: defaults[name] for name in defaults if getattr(settings, name) is None})


def augment(network: Network, settings: AugmentSettings, batch: Batch, on_host: bool) -> Batch:
    """The result has no "seed", which marks it as augmented."""
    return _apply(IMAGE_OPERATIONS + BATCH_OPERATIONS, network, settings, batch, on_host)


def make_views(network: Network, settings: AugmentSettings, batch: Batch) -> Batch:
    """The views that the batch's "seed" names, one for each image."""
    return _apply(IMAGE_OPERATIONS, network, settings, batch, on_host=True)


def augment_views(network: Network, settings: AugmentSettings, batch: Batch, seed: tf.Tensor) -> Batch:
    """For the cached features of views: move their targets as the images were moved, and then mix them."""
    return mix_views(network, settings, make_views(network, settings, batch), seed, on_host=True)


def mix_views(network: Network, settings: AugmentSettings, batch: Batch, seed: tf.Tensor, on_host: bool) -> Batch:
    return _apply(BATCH_OPERATIONS, network, settings, batch | {"seed": seed}, on_host)


def room_for_boxes(settings: AugmentSettings, most_boxes: int) -> int:
    """In an augmented image. `settings` have the recipe's defaults."""
    return len(QUARTERS) * most_boxes if settings.mosaic else most_boxes


def _apply(
    operations: list[Operation], network: Network, settings: AugmentSettings, batch: Batch, on_host: bool
) -> Batch:
    settings = with_recipe_defaults(settings, network)
    seed = tf.cast(batch["seed"], tf.int64)
    for number, operation in enumerate(operations):
        own_seed = seed + tf.constant([number * SEED_SPACING, 0], tf.int64)
        batch = operation(network, settings, batch | {"seed": own_seed}, on_host)
    return {name: value for name, value in batch.items() if name != "seed"}


def with_seeds(batches: tf.data.Dataset, seed: int, first: int = 0) -> tf.data.Dataset:
    """A batch's augmentation depends on its number alone, whichever thread or device computes it."""

    def add_seed(number: tf.Tensor, batch: Batch) -> Batch:
        return batch | {"seed": tf.stack([tf.cast(seed, tf.int64), number])}

    return batches.enumerate(first).map(add_seed)


def augmented_on_host(network: Network, settings: AugmentSettings, batches: tf.data.Dataset) -> tf.data.Dataset:
    return batches.map(lambda batch: augment(network, settings, batch, on_host=True), usable_cores())


def augmented_without_python(network: Network, settings: AugmentSettings, batches: tf.data.Dataset) -> tf.data.Dataset:
    """For the hosts of a TPU slice, which run TensorFlow's own ops and nothing else."""

    def augmented(batch: Batch) -> Batch:
        batch = augment(network, settings, batch, on_host=False)
        return batch | {"images": tf.cast(tf.round(batch["images"]), tf.uint8)}

    return batches.map(augmented, tf.data.AUTOTUNE)
