"""A classifier on a vision transformer.

The class token and the mean of the patches say what is in the image. Convolutions on the patches learn its layout.
"""

from shardline.models.networks.classifier import Classifier
from shardline.models.networks.network import Tensors
from shardline.models.runtime import tf


class TokenClassifier(Classifier):
    def _feature_shapes(self, shapes: dict[str, tf.TensorShape]) -> tuple[list[int], list[int]]:
        return list(shapes["4"][1:]), [shapes["summary"][-1] + shapes["4"][-1]]

    def _reduce(self, maps: Tensors, pixels: tf.Tensor) -> Tensors:
        content = tf.concat([maps["summary"], tf.reduce_mean(maps["4"], axis=[1, 2])], axis=-1)
        return {"layout": maps["4"], "content": content}
