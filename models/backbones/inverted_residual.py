"""MobileNetV2 (Sandler et al., 2018), MobileNetV3 (Howard et al., 2019) and EfficientNet (Tan and Le, 2019).

All are stages of inverted residual blocks, and each is a table here. The layers have timm's names and padding.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from shardline.models.backbones.backbone import UNIT_SCALING, Assignments, Backbone, BuiltBackbone
from shardline.models.backbones.safetensors_file import NORM_PARTS, refuse_deeper_network, values_by_name

if TYPE_CHECKING:
    from shardline.models.runtime import tf


class Excitation(NamedTuple):
    """Squeeze-and-excitation (Hu et al., 2018): the mean of a map decides the weight of each of its channels."""

    filters: Callable[[int, int], int]  # from the block's channels before and after its expansion
    activation: str
    gate: str


class Stage(NamedTuple):
    kernel: int
    stride: int  # of its first block
    filters: int
    expansions: Sequence[float]  # one for each block
    activation: str
    excitation: Excitation | None = None


@dataclass(frozen=True, kw_only=True)
class InvertedResidualNetwork(Backbone):
    file_suffix = ".safetensors"
    file_description = "timm's .safetensors"
    diverges_with_frozen_norm = True
    fine_tuning_rate = 0.5

    stem_filters: int
    stages: Sequence[Stage]
    last_filters: int  # of the 1×1 convolution after the stages
    last_names: tuple[str, str] = ("conv_head", "bn2")  # timm's, for it and its normalisation

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.models.runtime import keras

        activation = self.stages[-1].activation
        pixels = keras.Input([*image_size, 3])
        x = _activate(_convolve(pixels, ("conv_stem", "bn1"), self.stem_filters, kernel=3, stride=2), activation)
        stride = 2
        last_at_stride = {}
        for number, stage in enumerate(self.stages):
            for index in range(len(stage.expansions)):
                x = _block(x, stage, index, f"blocks.{number}.{index}")
            stride *= stage.stride
            last_at_stride[stride] = x
        if not (for_detection and self.million_only_for_classifying):
            last_at_stride[stride] = _activate(_convolve(x, self.last_names, self.last_filters), activation)
        model = keras.Model(pixels, {level: last_at_stride[stride] for level, stride in self.strides.items()})
        return BuiltBackbone(model, whole=model)

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        refuse_deeper_network(file, "blocks.", {layer.name for layer in built.model.layers})
        variables = {
            f"{layer.name}.{part}": variable
            for layer in built.model.layers
            for part, variable in zip(NORM_PARTS, layer.weights, strict=False)  # a convolution has the first two
        }
        for variable, value in values_by_name(variables, file):
            # PyTorch counts a depthwise kernel's channels as outputs, and TensorFlow as inputs.
            yield variable, value.swapaxes(2, 3) if "depthwise" in variable.name and value.ndim == 4 else value


def _block(inputs: "tf.Tensor", stage: Stage, index: int, name: str) -> "tf.Tensor":
    from shardline.models.runtime import keras

    channels = inputs.shape[-1]
    expanded = round(channels * stage.expansions[index])
    stride = 1 if index else stage.stride
    convolutions = ("conv_dw", "conv_pw") if expanded == channels else ("conv_pw", "conv_dw", "conv_pwl")
    *expansion, depthwise, projection = (
        (f"{name}.{convolution}", f"{name}.bn{number}") for number, convolution in enumerate(convolutions, 1)
    )
    x = _activate(_convolve(inputs, expansion[0], expanded), stage.activation) if expansion else inputs
    x = _activate(_convolve(x, depthwise, None, stage.kernel, stride), stage.activation)
    if excitation := stage.excitation:
        weights = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
        weights = keras.layers.Conv2D(excitation.filters(channels, expanded), 1, name=f"{name}.se.conv_reduce")(weights)
        weights = _activate(weights, excitation.activation)
        weights = keras.layers.Conv2D(expanded, 1, name=f"{name}.se.conv_expand")(weights)
        x = keras.layers.Multiply()([x, _activate(weights, excitation.gate)])
    x = _convolve(x, projection, stage.filters)
    return keras.layers.Add()([x, inputs]) if stride == 1 and channels == stage.filters else x


def _convolve(
    x: "tf.Tensor", names: tuple[str, str], filters: int | None, kernel: int = 1, stride: int = 1
) -> "tf.Tensor":
    """A convolution and its batch normalisation. Without `filters` it is depthwise."""
    from shardline.models.runtime import keras

    if stride > 1:  # "same" would pad one side more, which shifts the image that timm's weights expect
        x = keras.layers.ZeroPadding2D(kernel // 2)(x)
    options = {"strides": stride, "padding": "valid" if stride > 1 else "same", "use_bias": False, "name": names[0]}
    if filters:
        x = keras.layers.Conv2D(filters, kernel, **options)(x)
    else:
        x = keras.layers.DepthwiseConv2D(kernel, **options)(x)
    return keras.layers.BatchNormalization(epsilon=1e-5, name=names[1])(x)


def _activate(x: "tf.Tensor", name: str) -> "tf.Tensor":
    from shardline.models.runtime import keras, tf

    # The hard ones are spelled as the converters of LiteRT and OpenVINO know them, to run each as one op.
    functions = {
        "relu6": tf.nn.relu6,
        "hard sigmoid": lambda x: tf.nn.relu6(x + 3) * (1 / 6),
        "hard swish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    }
    return keras.layers.Activation(functions.get(name, name))(x)


def _efficientnet(repeats: Sequence[int]) -> list[Stage]:
    excitation = Excitation(lambda channels, expanded: channels // 4, "swish", "sigmoid")
    rows = [(3, 1, 16, 1), (3, 2, 24, 6), (5, 2, 40, 6), (3, 2, 80, 6), (5, 1, 112, 6), (5, 2, 192, 6), (3, 1, 320, 6)]
    return [
        Stage(kernel, stride, filters, [expansion] * blocks, "swish", excitation)
        for (kernel, stride, filters, expansion), blocks in zip(rows, repeats, strict=True)
    ]


_HARD_EXCITATION = Excitation(lambda channels, expanded: 8 * math.ceil(expanded / 32), "relu", "hard sigmoid")

BACKBONES = {
    "mobilenetv3-small": InvertedResidualNetwork(
        stem_filters=16,
        stages=[
            Stage(3, 2, 16, [1], "relu", _HARD_EXCITATION),
            Stage(3, 2, 24, [4.5, 3.67], "relu"),
            Stage(5, 2, 40, [4, 6, 6], "hard swish", _HARD_EXCITATION),
            Stage(5, 1, 48, [3, 3], "hard swish", _HARD_EXCITATION),
            Stage(5, 2, 96, [6, 6, 6], "hard swish", _HARD_EXCITATION),
        ],
        last_filters=576,
        last_names=("blocks.5.0.conv", "blocks.5.0.bn1"),
        million_parameters=0.9,
        gigaflops=0.11,
        million_activations=1.4,
        detectors={"dense-mobilenetv3-small": "narrow-dense"},
        weights="timm/mobilenetv3_small_100.lamb_in1k",
        revision="76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    ),
    "timm-mobilenetv2": InvertedResidualNetwork(
        replaces="mobilenetv2",
        stem_filters=32,
        stages=[
            Stage(3, 1, 16, [1], "relu6"),
            Stage(3, 2, 24, [6] * 2, "relu6"),
            Stage(3, 2, 32, [6] * 3, "relu6"),
            Stage(3, 2, 64, [6] * 4, "relu6"),
            Stage(3, 1, 96, [6] * 3, "relu6"),
            Stage(3, 2, 160, [6] * 3, "relu6"),
            Stage(3, 1, 320, [6], "relu6"),
        ],
        last_filters=1280,
        million_parameters=2.3,
        gigaflops=0.6,
        million_activations=6.7,
        detectors={"mobilenetv2": "retinanet"},
        weights="timm/mobilenetv2_100.ra_in1k",
        revision="5afa12513b048c79b9147a5d210e9bdc50035481",
    ),
    "timm-efficientnet-b0": InvertedResidualNetwork(
        replaces="efficientnet-b0",
        stem_filters=32,
        stages=_efficientnet([1, 2, 2, 3, 3, 4, 1]),
        last_filters=1280,
        million_parameters=4.0,
        million_only_for_classifying=0.4,
        gigaflops=0.8,
        million_activations=6.7,
        detectors={"dense-efficientnet-b0": "dense", "efficientdet-d0": "bifpn-d0"},
        weights="timm/efficientnet_b0.ra_in1k",
        revision="1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    ),
    "timm-efficientnet-b1": InvertedResidualNetwork(
        replaces="efficientnet-b1",
        stem_filters=32,
        stages=_efficientnet([2, 3, 3, 4, 4, 5, 2]),
        last_filters=1280,
        million_parameters=6.6,
        million_only_for_classifying=0.4,
        gigaflops=1.2,
        million_activations=9.4,
        detectors={"efficientdet-d1": "bifpn-d1"},
        weights="timm/efficientnet_b1.ra4_e3600_r240_in1k",
        revision="4e4a9c08eee4bdb118d69d27f87ace8fdf3fc743",
        scaling=UNIT_SCALING,
    ),
}
