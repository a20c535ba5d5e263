"""The models that `model.name` can choose. A new backbone is one entry in BACKBONES."""

import difflib
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from shardline.core.data.dataset import TaskName
from shardline.core.errors import bad_input

DEFAULT_MODEL = "resnet18"
KERAS_WEIGHTS = "https://storage.googleapis.com/tensorflow/keras-applications"
IMAGENET_SCALING = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))  # mean and deviation of each channel
UNIT_SCALING = ((127.5,) * 3, (127.5,) * 3)


@dataclass(frozen=True)
class Backbone:
    million_parameters: float
    weights: str  # a Hugging Face repository in timm's layout, or the address of a Keras .h5 file
    resnet_depth: int | None = None  # built by Model Garden
    application: str | None = None  # built by this function of `tf_keras.applications`
    levels: tuple[str, ...] = ()  # its layers at strides 8, 16 and 32
    pyramid_top: str | None = None  # a narrower layer at stride 32, for detectors
    first_layer: str | None = None  # where it starts, if it has input scaling of its own to skip
    scaling: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET_SCALING
    garden_mobilenet: str | None = None  # the same network in Model Garden, to restore its checkpoints
    retinanet: bool = False  # also offered as a detector


BACKBONES = {
    "resnet18": Backbone(11.2, "timm/resnet18.a1_in1k", resnet_depth=18, retinanet=True),
    "resnet50": Backbone(23.6, "timm/resnet50.a1_in1k", resnet_depth=50, retinanet=True),
    "mobilenetv2": Backbone(
        2.3,
        f"{KERAS_WEIGHTS}/mobilenet_v2/mobilenet_v2_weights_tf_dim_ordering_tf_kernels_1.0_224_no_top.h5",
        application="MobileNetV2",
        levels=("block_6_expand_relu", "block_13_expand_relu", "out_relu"),
        scaling=UNIT_SCALING,
        garden_mobilenet="MobileNetV2",
        retinanet=True,
    ),
    "xception": Backbone(
        20.9,
        f"{KERAS_WEIGHTS}/xception/xception_weights_tf_dim_ordering_tf_kernels_notop.h5",
        application="Xception",
        levels=("block4_sepconv2_bn", "block13_sepconv2_bn", "block14_sepconv2_act"),
        scaling=UNIT_SCALING,
    ),
    "efficientnet-b0": Backbone(
        4.0,
        "https://storage.googleapis.com/keras-applications/efficientnetb0_notop.h5",
        application="EfficientNetB0",
        levels=("block3b_add", "block5c_add", "top_activation"),
        pyramid_top="block7a_project_bn",
        first_layer="stem_conv_pad",
    ),
    "efficientnet-b1": Backbone(
        6.6,
        "https://storage.googleapis.com/keras-applications/efficientnetb1_notop.h5",
        application="EfficientNetB1",
        levels=("block3c_add", "block5d_add", "top_activation"),
        pyramid_top="block7b_add",
        first_layer="stem_conv_pad",
    ),
}


class Pyramid(BaseModel, frozen=True):
    """What a detector has on top of its backbone."""

    kind: Literal["fpn", "bifpn"] = "fpn"
    filters: int = 64
    repeats: int = 1
    head_layers: int = 2
    head_filters: int = 64
    separable: bool = True
    activation: str = "relu"
    levels: tuple[int, int] | None = None  # None: as the box sizes call for


@dataclass(frozen=True)
class Model:
    backbone: str
    million_parameters: float
    pyramid: Pyramid | None = None


def _efficientdet(backbone: str, million_parameters: float, filters: int, repeats: int) -> Model:
    pyramid = Pyramid(
        kind="bifpn",
        filters=filters,
        repeats=repeats,
        head_layers=3,
        head_filters=filters,
        activation="swish",
        levels=(3, 7),
    )
    return Model(backbone, million_parameters, pyramid)


MODELS: dict[TaskName, dict[str, Model]] = {
    "classification": {name: Model(name, entry.million_parameters) for name, entry in BACKBONES.items()},
    "detection": {
        **{
            name: Model(name, round(entry.million_parameters + 0.2, 1), Pyramid())
            for name, entry in BACKBONES.items()
            if entry.retinanet
        },
        "efficientdet-d0": _efficientdet("efficientnet-b0", 3.9, filters=64, repeats=3),
        "efficientdet-d1": _efficientdet("efficientnet-b1", 6.6, filters=88, repeats=4),
    },
}


def find_model(name: str, task: TaskName | None = None) -> Model:
    """The entry for `name`, among the models of one task or of any."""
    models = MODELS[task] if task else MODELS["classification"] | MODELS["detection"]
    if name not in models:
        nearest = difflib.get_close_matches(name.lower(), models, 1, 0)[0]
        cause = f"there is no {task + ' ' if task else ''}model named {name!r}"
        raise bad_input("model.name", cause, f"Did you mean {nearest}? The choices are {', '.join(models)}.")
    return models[name]
