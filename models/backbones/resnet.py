"""ResNets: Model Garden's layers with timm's weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardline.models.backbones.backbone import Assignments, Backbone, BuiltBackbone
from shardline.models.backbones.safetensors_file import NORM_PARTS, read_tensors, refuse_deeper_network

if TYPE_CHECKING:
    import numpy as np

    from shardline.models.runtime import keras, tf


@dataclass(frozen=True, kw_only=True)
class ResNet(Backbone):
    file_suffix = ".safetensors"
    file_description = "timm's .safetensors"

    depth: int
    reads_garden_checkpoints: bool = True

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.models.runtime import keras  # isort: skip
        from official.vision.modeling.backbones import resnet

        model = resnet.ResNet(self.depth, keras.layers.InputSpec(shape=[None, *image_size, 3]), norm_epsilon=1e-5)
        if not garden_layout:
            pad_like_pytorch(model)
        return BuiltBackbone(model, whole=model)

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        refuse_deeper_network(file, "layer", {name for unit in _units(built.model) for name in unit[2:]})
        return timm_values(built.model, read_tensors(file))


BACKBONES = {
    "resnet18": ResNet(
        depth=18,
        million_parameters=11.2,
        gigaflops=3.6,
        million_activations=2.5,
        detectors={"dense-resnet18": "dense", "two-stage-resnet18": "two-stage", "resnet18": "retinanet"},
        weights="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    ),
    "resnet50": ResNet(
        depth=50,
        million_parameters=23.6,
        gigaflops=8.2,
        million_activations=11,
        detectors={"dense-resnet50": "dense", "resnet50": "retinanet"},
        weights="timm/resnet50.a1_in1k",
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
    ),
}


def pad_like_pytorch(model: "keras.Model") -> None:
    """At stride 2, TensorFlow's "same" pads one side more, which shifts the image that timm's weights expect."""
    from shardline.models.runtime import keras, tf

    def pad(inputs: "tf.Tensor", pixels: int) -> "tf.Tensor":
        return tf.pad(inputs, [[0, 0], [pixels, pixels], [pixels, pixels], [0, 0]])

    def convolve(inputs: "tf.Tensor", kernel: "tf.Tensor") -> "tf.Tensor":
        # Given the padding itself, conv2d has no oneDNN gradient, and a bfloat16 step takes eight times as long.
        return tf.nn.conv2d(pad(inputs, kernel.shape[0] // 2), kernel, 2, "VALID")

    def max_pool(inputs: "tf.Tensor", ksize: tuple[int, ...], strides: tuple[int, ...], **_: str) -> "tf.Tensor":
        # The zeros never win: the input comes from a ReLU.
        return tf.nn.max_pool2d(pad(inputs, 1), ksize, strides, "VALID")

    for layer in model.submodules:
        if isinstance(layer, keras.layers.Conv2D) and layer.strides == (2, 2) and layer.kernel_size[0] > 1:
            layer.convolution_op = convolve
        elif isinstance(layer, keras.layers.MaxPool2D):
            layer.pool_function = max_pool


def _units(model: "keras.Model") -> Iterator[tuple["keras.layers.Layer", "keras.layers.Layer", str, str]]:
    """Each convolution and its normalisation, and then timm's names for the two."""
    stem, stem_norm, *blocks = (layer for layer in model.layers if layer.weights)
    yield stem, stem_norm, "conv1", "bn1"
    stage = 0
    index = 0
    for block in blocks:
        index += 1
        if block._use_projection:  # only a stage's first block does
            stage += 1
            index = 0
        name = f"layer{stage}.{index}"
        for number in (1, 2, 3):
            if conv := getattr(block, f"_conv{number}", None):
                yield conv, getattr(block, f"_norm{number}"), f"{name}.conv{number}", f"{name}.bn{number}"
        if block._use_projection:
            yield block._shortcut, block._norm0, f"{name}.downsample.0", f"{name}.downsample.1"


def timm_values(model: "keras.Model", tensors: Mapping[str, "np.ndarray"]) -> Assignments:
    import numpy as np

    for conv, norm, conv_name, norm_name in _units(model):
        kernel = tensors.get(f"{conv_name}.weight")
        if kernel is not None and kernel.ndim == 4:
            yield conv.kernel, kernel.transpose(2, 3, 1, 0)
            for variable, part in zip(norm.weights, NORM_PARTS, strict=True):
                if f"{norm_name}.{part}" in tensors:
                    yield variable, tensors[f"{norm_name}.{part}"]
        elif conv_name == "layer1.0.downsample.0" and conv.kernel.shape[2] == conv.kernel.shape[3]:
            # Model Garden's ResNet-18 has a projection where timm's has none, so it is made the identity.
            yield conv.kernel, np.eye(conv.filters)[None, None]
            for variable, value in zip(norm.weights, (1, 0, 0, 1 - norm.epsilon), strict=True):
                yield variable, np.full(conv.filters, value)
