"""Backbones: Keras models from scaled pixels to feature maps "3", "4" and "5", at strides 8, 16 and 32."""

from official.vision.modeling.backbones import mobilenet, resnet

from shardline.vision.models.catalog import BACKBONES, Backbone
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.runtime import keras, tf

LEVELS = ("3", "4", "5")
NORM_MOMENTUM = 0.9  # runs are short: at the usual 0.99 the moving statistics would lag far behind


def build_backbone(spec: NetworkSpec) -> tuple[keras.Model, keras.Model]:
    """The backbone, and the whole network that it was cut from, which is what weight files describe."""
    entry, shape = BACKBONES[spec.backbone], keras.layers.InputSpec(shape=[None, *spec.image_size, 3])
    if entry.resnet_depth:
        whole = backbone = resnet.ResNet(entry.resnet_depth, shape, norm_epsilon=1e-5)
        if not spec.garden_layout:
            pad_like_pytorch(whole)
    elif spec.garden_layout:
        whole = backbone = mobilenet.MobileNet(entry.garden_mobilenet, input_specs=shape)
    else:
        whole = getattr(keras.applications, str(entry.application))(
            include_top=False, weights=None, input_shape=(None, None, 3)
        )
        backbone = _cut(whole, entry, for_pyramid=spec.pyramid is not None)
    for layer in whole.submodules:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = NORM_MOMENTUM
        elif isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0  # EfficientNet's stochastic depth pays only over hundreds of epochs
    return backbone, whole


def _cut(whole: keras.Model, entry: Backbone, for_pyramid: bool) -> keras.Model:
    names = [*entry.levels[:2], (for_pyramid and entry.pyramid_top) or entry.levels[2]]
    start = whole.get_layer(entry.first_layer).input if entry.first_layer else whole.input
    return keras.Model(start, {level: whole.get_layer(name).output for level, name in zip(LEVELS, names, strict=True)})


def pad_like_pytorch(model: keras.Model) -> None:
    """At stride 2, TensorFlow's "same" pads one side more, which shifts the picture that timm's weights expect."""
    for layer in model.submodules:
        if isinstance(layer, keras.layers.Conv2D) and layer.strides == (2, 2) and layer.kernel_size[0] > 1:
            layer.convolution_op = _convolve_evenly
        elif isinstance(layer, keras.layers.MaxPool2D):
            layer.pool_function = _max_pool_evenly


def _evenly(pixels: int) -> list[list[int]]:
    return [[0, 0], [pixels, pixels], [pixels, pixels], [0, 0]]


def _convolve_evenly(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    # Given the padding itself, conv2d has no oneDNN gradient, and a bfloat16 step takes eight times as long.
    return tf.nn.conv2d(tf.pad(inputs, _evenly(kernel.shape[0] // 2)), kernel, 2, "VALID")


def _max_pool_evenly(inputs: tf.Tensor, ksize: tuple[int, ...], strides: tuple[int, ...], **_: str) -> tf.Tensor:
    # Zeros never win: the input comes from a ReLU.
    return tf.nn.max_pool2d(tf.pad(inputs, _evenly(1)), ksize, strides, "VALID")
