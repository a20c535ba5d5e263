"""DETR (Carion et al., 2020), trained on COCO: a ResNet-50 and a transformer that describe 100 possible objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from shardline.vision.backbones.backbone import Assignments, Backbone, BuiltBackbone
from shardline.vision.backbones.safetensors_file import read_tensors

if TYPE_CHECKING:
    from shardline.vision.runtime import tf


@dataclass(frozen=True, kw_only=True)
class DetrBackbone(Backbone):
    """All of DETR but its class and box layers, which belong to the detector on top."""

    strides: ClassVar[dict[str, int]] = {"5": 32}
    file_suffix = ".safetensors"
    file_description = "transformers' .safetensors"
    classifies = False
    fine_tuning_rate = 0.05  # DETR's own training ended at a rate of 1e-5

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.vision.backbones.detr_layers import DetrLayers

        model = DetrLayers(image_size, self.strides["5"])
        return BuiltBackbone(model, whole=model)

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        return values_by_name(built.model.named_variables, file)


def values_by_name(variables: Mapping[str, "tf.Variable"], file: str) -> Assignments:
    """Each variable whose name is in the file, with its value in TensorFlow's order of axes."""
    tensors = read_tensors(file)
    for name, variable in variables.items():
        if name not in tensors:
            continue
        value = tensors[name]
        if value.ndim == 4:  # a convolution's kernel
            value = value.transpose(2, 3, 1, 0)
        elif value.ndim == 2 and "embeddings" not in name:  # a dense layer's
            value = value.T
        yield variable, value


BACKBONES = {
    "detr-resnet-50": DetrBackbone(
        million_parameters=41.5,
        weights="facebook/detr-resnet-50",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    ),
}
