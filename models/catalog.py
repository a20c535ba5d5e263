"""The models that `model.name` can choose: each is an architecture on a backbone."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shardline.core.data.dataset import Family, TaskName
from shardline.core.errors import bad_input
from shardline.models.architectures import ARCHITECTURES, Recipe
from shardline.models.backbones import BACKBONES
from shardline.models.spec import NetworkSpec, Pyramid
from shardline.tasks import TASKS

DEFAULT_MODEL = "resnet18"  # for weights that name no model. Otherwise the data chooses: see choice.py


@dataclass(frozen=True)
class CatalogEntry:
    architecture: str
    million_parameters: float
    pyramid: Pyramid | None = None
    least_side: int = 0  # the input's longer side, below which it cannot learn
    backbone: str = ""

    @property
    def recipe(self) -> Recipe:
        return ARCHITECTURES[self.architecture].recipe

    @property
    def has_masks(self) -> bool:
        """Whether it can be given a mask head."""
        return self.architecture in ("dense", "token-dense")


def _bifpn(filters: int, repeats: int) -> Pyramid:
    return Pyramid(
        kind="bifpn",
        filters=filters,
        repeats=repeats,
        head_layers=3,
        head_filters=filters,
        activation="swish",
        levels=(3, 7),
    )


DENSE_PYRAMID = Pyramid(filters=64, repeats=3, head_layers=1, head_filters=64, separable=False)
NARROW_PYRAMID = DENSE_PYRAMID.model_copy(update={"filters": 48, "repeats": 2, "head_filters": 48})  # half the work
TOKEN_PYRAMID = DENSE_PYRAMID.model_copy(
    update={"box_layers": 1, "bins": 16, "detail_layers": 1, "pools_context": True}
)
WIDE_PYRAMID = TOKEN_PYRAMID.model_copy(
    update={"filters": 128, "head_filters": 128, "head_layers": 2, "box_layers": 2, "bottom_up": True}
)
# What a detector has on top of its backbone, with the parameters that this adds.
HEADS = {
    "dense": CatalogEntry("dense", 0.4, DENSE_PYRAMID),
    "narrow-dense": CatalogEntry("dense", 0.2, NARROW_PYRAMID),
    "token-dense": CatalogEntry("token-dense", 0.5, TOKEN_PYRAMID),
    "two-stage": CatalogEntry("two-stage", 3.2, DENSE_PYRAMID),
    "detr": CatalogEntry("detr", 0.1, least_side=224),
    "bifpn-d0": CatalogEntry("retinanet", 0.3, _bifpn(filters=64, repeats=3)),
    "bifpn-d1": CatalogEntry("retinanet", 0.4, _bifpn(filters=88, repeats=4)),
    "retinanet": CatalogEntry("retinanet", 0.2, Pyramid()),
}


def _classifiers() -> Iterator[tuple[str, CatalogEntry]]:
    replaced = {backbone.replaces for backbone in BACKBONES.values()}
    for name, backbone in BACKBONES.items():
        if backbone.classifies and name not in replaced:
            architecture = "token-classifier" if len(backbone.strides) == 1 else "classifier"
            yield backbone.replaces or name, CatalogEntry(architecture, backbone.million_parameters, backbone=name)


def _detectors() -> Iterator[tuple[str, CatalogEntry]]:
    for backbone_name, backbone in BACKBONES.items():
        used = backbone.million_parameters - backbone.million_only_for_classifying
        for name, head_name in backbone.detectors.items():
            head = HEADS[head_name]
            size = round(used + head.million_parameters, 1)
            yield name, replace(head, backbone=backbone_name, million_parameters=size)


MODELS: dict[Family, dict[str, CatalogEntry]] = {
    "classification": dict(_classifiers()),
    "detection": dict(_detectors()),
}


def models_for(task: TaskName) -> dict[str, CatalogEntry]:
    models = MODELS[TASKS[task].family]
    return {name: model for name, model in models.items() if model.has_masks} if TASKS[task].has_masks else models


def find_model(name: str, task: TaskName | None = None) -> CatalogEntry:
    """The entry for `name`, among the models of one task or of any."""
    models = models_for(task) if task else MODELS["classification"] | MODELS["detection"]
    if name not in models:
        [nearest] = difflib.get_close_matches(name.lower(), models, n=1, cutoff=0)
        kind = f"{task} model" if task else "model"
        fix = f"Did you mean {nearest}? The choices are {', '.join(models)}."
        raise bad_input("model.name", f"there is no {kind} named {name!r}", fix)
    return models[name]


def spec_for(name: str, task: TaskName, labels: dict[int, str], image_size: tuple[int, int]) -> NetworkSpec:
    """Before a detector has been fitted to the data's boxes."""
    model = find_model(name, task)
    return NetworkSpec(
        task=task,
        name=name,
        architecture=model.architecture,
        backbone=model.backbone,
        labels=labels,
        image_size=image_size,
        pyramid=model.pyramid,
    )
