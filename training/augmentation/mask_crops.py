"""What a mask head learns from: some true boxes, each a little off as a found one would be, and the masks in them."""

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.tasks.segmentation.task import MASK_SIDE
from shardline.training.augmentation.draws import draw_rows
from shardline.training.batch import Batch
from shardline.training.targets.segmentation import covered

CROPS_PER_IMAGE = 16
EDGE_ERROR = 0.06  # its standard deviation, as a share of the box's side


def mask_crops(network: Network, settings: AugmentSettings, batch: Batch, on_host: bool) -> Batch:
    """An object without a mask is passed over, and an image without any gets crops of no "mask_weights"."""
    targets = batch.get("targets", {})
    if "masks" not in targets:
        return batch
    choice_seed, error_seed = tf.unstack(tf.random.experimental.stateless_split(batch["seed"], 2))
    is_usable = (targets["classes"] >= 0) & tf.reduce_any(targets["masks"] != 0, axis=-1)
    rows = draw_rows(is_usable, CROPS_PER_IMAGE, choice_seed)
    boxes, masks, frames = (tf.gather(targets[name], rows, batch_dims=1) for name in ("boxes", "masks", "frames"))
    sides = tf.tile(boxes[..., 2:] - boxes[..., :2], [1, 1, 2])
    canvas = tf.constant(network.spec.image_size * 2, tf.float32)
    boxes = tf.clip_by_value(
        boxes + EDGE_ERROR * sides * tf.random.stateless_normal(boxes.shape, error_seed), 0, canvas
    )

    # Four points in each cell give the share of it that is covered.
    points = tf.cast(covered(masks, frames, boxes, 2 * MASK_SIDE), tf.float32)
    shares = tf.nn.avg_pool2d(tf.reshape(points, [-1, 2 * MASK_SIDE, 2 * MASK_SIDE, 1]), 2, 2, "VALID")
    crops = {
        "mask_boxes": boxes / canvas,
        "mask_shares": tf.reshape(shares, [*rows.shape, MASK_SIDE, MASK_SIDE]),
        "mask_weights": tf.cast(tf.gather(is_usable, rows, batch_dims=1), tf.float32),
    }
    others = {name: values for name, values in targets.items() if name not in ("masks", "frames")}
    return batch | {"targets": others | crops}
