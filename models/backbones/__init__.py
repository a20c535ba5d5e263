"""The backbones, one file for each family. They import TensorFlow only to build, so listing them is quick."""

from shardline.models.backbones import detr, dinov2, inverted_residual, keras_applications, resnet
from shardline.models.backbones.backbone import Backbone

BACKBONES: dict[str, Backbone] = {
    **resnet.BACKBONES,
    **dinov2.BACKBONES,
    **detr.BACKBONES,
    **inverted_residual.BACKBONES,
    **keras_applications.BACKBONES,
}
