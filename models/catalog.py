"""The models that `model.name` can choose: each is an architecture on a backbone."""

import difflib
from dataclasses import dataclass

from shardline.core.data.dataset import TaskName
from shardline.core.errors import bad_input
from shardline.models.architectures import ARCHITECTURES, Recipe
from shardline.models.backbones import BACKBONES
from shardline.models.spec import Pyramid

DEFAULT_MODEL = "resnet18"  # for weights that name no model. Otherwise the data chooses: see choice.py


@dataclass(frozen=True)
class Model:
    architecture: str
    backbone: str
    million_parameters: float
    pyramid: Pyramid | None = None
    least_side: int = 0  # the input's longer side, below which it cannot learn

    @property
    def recipe(self) -> Recipe:
        return ARCHITECTURES[self.architecture].recipe


def _retinanet(backbone: str) -> Model:
    million_parameters = round(BACKBONES[backbone].million_parameters + 0.2, 1)
    return Model("retinanet", backbone, million_parameters, Pyramid())


def _dense(backbone: str) -> Model:
    pyramid = Pyramid(filters=64, repeats=3, head_layers=1, head_filters=64, separable=False)
    return Model("dense", backbone, round(BACKBONES[backbone].million_parameters + 0.4, 1), pyramid)


def _two_stage(backbone: str, million_parameters: float) -> Model:
    return Model("two-stage", backbone, million_parameters, _dense(backbone).pyramid)


def _classifier(backbone: str) -> Model:
    has_one_level = len(BACKBONES[backbone].strides) == 1
    architecture = "token-classifier" if has_one_level else "classifier"
    return Model(architecture, backbone, BACKBONES[backbone].million_parameters)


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
    return Model("retinanet", backbone, million_parameters, pyramid)


MODELS: dict[TaskName, dict[str, Model]] = {
    "classification": {name: _classifier(name) for name, entry in BACKBONES.items() if entry.classifies},
    "detection": {
        "dense-resnet18": _dense("resnet18"),
        "dense-resnet50": _dense("resnet50"),
        "two-stage-resnet18": _two_stage("resnet18", 14.4),
        "dinov2-small": _dense("dinov2-small"),
        "detr-resnet-50": Model("detr", "detr-resnet-50", 41.6, least_side=224),
        "resnet18": _retinanet("resnet18"),
        "resnet50": _retinanet("resnet50"),
        "mobilenetv2": _retinanet("mobilenetv2"),
        "efficientdet-d0": _efficientdet("efficientnet-b0", 3.9, filters=64, repeats=3),
        "efficientdet-d1": _efficientdet("efficientnet-b1", 6.6, filters=88, repeats=4),
    },
}


def find_model(name: str, task: TaskName | None = None) -> Model:
    """The entry for `name`, among the models of one task or of any."""
    models = MODELS[task] if task else MODELS["classification"] | MODELS["detection"]
    if name not in models:
        [nearest] = difflib.get_close_matches(name.lower(), models, n=1, cutoff=0)
        kind = f"{task} model" if task else "model"
        fix = f"Did you mean {nearest}? The choices are {', '.join(models)}."
        raise bad_input("model.name", f"there is no {kind} named {name!r}", fix)
    return models[name]
