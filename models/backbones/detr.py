"""DETR (Carion et al., 2020), trained on COCO: a ResNet-50 and a transformer that describe 100 possible objects."""

from dataclasses import dataclass
from typing import ClassVar

from shardline.models.backbones.backbone import Assignments, Backbone, BuiltBackbone
from shardline.models.backbones.safetensors_file import values_by_name

QUERIES = 100  # each describes one possible object
HEADS = 8
DEPTH = 6  # of the encoder, and of the decoder


@dataclass(frozen=True, kw_only=True)
class DetrBackbone(Backbone):
    """All of DETR but its class and box layers, which belong to the detector on top."""

    strides: ClassVar[dict[str, int]] = {"5": 32}
    file_suffix = ".safetensors"
    file_description = "transformers' .safetensors"
    classifies = False
    has_outliers = True
    fine_tuning_rate = 0.05  # DETR's own training ended at a rate of 1e-5

    def attention_values(self, pixels: int, learns: bool) -> float:
        cells = pixels / self.strides["5"] ** 2
        layers = DEPTH if learns else 1
        return layers * HEADS * cells**2

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.models.backbones.detr_layers import DetrLayers

        model = DetrLayers(image_size, self.strides["5"], QUERIES, HEADS, DEPTH)
        return BuiltBackbone(model, whole=model)

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        return values_by_name(built.model.named_variables, file)


BACKBONES = {
    "detr-resnet-50": DetrBackbone(
        million_parameters=41.5,
        gigaflops=10.5,
        million_activations=13,
        detectors={"detr-resnet-50": "detr"},
        weights="facebook/detr-resnet-50",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    ),
}
