"""Crops of a batch's true boxes for a two-stage detector's classifier, each augmented afresh."""

from shardline.core.settings.schema import AugmentSettings
from shardline.models.networks.dense.crops import cut_crops
from shardline.models.networks.dense.two_stage import CROP_SIDE, IMAGE, TwoStageDetector
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.training.augmentation.colour import colour
from shardline.training.augmentation.draws import draw_rows
from shardline.training.augmentation.warp import draw_warps, warp_in_step, warp_on_host
from shardline.training.batch import Batch

CROPS_PER_IMAGE = 2
MARGIN = 12  # pixels on each side of a crop, which the warp may bring into view
EXTRA_ROTATION = 6  # times `augment.rotation`, which is small because a turned box fits loosely. A crop has no box
MOST_ROTATION = 180


def object_crops(network: Network, settings: AugmentSettings, batch: Batch, on_host: bool) -> Batch:
    if not isinstance(network, TwoStageDetector):
        return batch
    images = batch["features"][IMAGE] if "features" in batch else batch["images"]
    choice_seed, warp_seed, colour_seed = tf.unstack(tf.random.experimental.stateless_split(batch["seed"], 3))
    rows = draw_rows(batch["targets"]["classes"] >= 0, CROPS_PER_IMAGE, choice_seed)  # the loss passes over the others
    boxes, classes = (tf.gather(batch["targets"][name], rows, batch_dims=1) for name in ("boxes", "classes"))
    side = CROP_SIDE + 2 * MARGIN
    crops = cut_crops(images, boxes, side, reach=side / CROP_SIDE)
    if on_host:
        crops = tf.cast(tf.round(crops), tf.uint8)

    rotation = min(EXTRA_ROTATION * settings.rotation, MOST_ROTATION)
    of_crops = settings.model_copy(update={"rotation": rotation, "shift": settings.shift / 2})
    matrices, contrasts = draw_warps(of_crops, tf.fill([crops.shape[0], 2], float(side)), warp_seed)
    warp_images = warp_on_host if on_host else warp_in_step
    crops = warp_images(crops, matrices, contrasts, repeat_edges=True)[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    crops = colour(network, settings, {"images": crops, "seed": colour_seed}, on_host)["images"]
    by_image = tf.reshape(crops, [-1, CROPS_PER_IMAGE, CROP_SIDE, CROP_SIDE, 3])
    return batch | {"targets": batch["targets"] | {"crops": by_image, "crop_classes": classes}}
