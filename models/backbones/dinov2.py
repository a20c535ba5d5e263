"""DINOv2 (Oquab et al., 2023): a vision transformer whose frozen features suit many kinds of image."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from shardline.models.backbones.backbone import Assignments, Backbone, BuiltBackbone
from shardline.models.backbones.safetensors_file import values_by_name

if TYPE_CHECKING:
    from shardline.models.runtime import tf

LAYER_DECAY = 0.8  # each block's learning rate, as a share of the next one's (Clark et al., 2020)
STRIDE = 16  # a detector's pixels under a patch, as under a cell of a ResNet's map
CLASSIFIER_STRIDE = 14  # the patch's own size, so that a classifier's backbone sees all of its input
FINE_TUNED_BLOCKS = 4  # the last ones, on a CPU. A step then costs little more than half of one on all twelve


@dataclass(frozen=True, kw_only=True)
class DinoV2(Backbone):
    strides: ClassVar[dict[str, int]] = {"4": STRIDE}
    file_suffix = ".safetensors"
    file_description = "transformers' .safetensors"
    has_outliers = True
    has_early_variables = True
    fine_tuning_rate = 0.05  # at a ResNet's rate it forgets what it knew within a few steps

    width: int
    heads: int
    depth: int

    def attention_values(self, pixels: int, learns: bool) -> float:
        tokens = pixels / self.strides["4"] ** 2
        blocks = FINE_TUNED_BLOCKS if learns else 1
        return blocks * self.heads * tokens**2

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.models.backbones.vision_transformer import VisionTransformer

        # Earlier blocks know more about edges and places, which boxes need; the last one knows most about content.
        tapped = [self.depth // 2, 3 * self.depth // 4, self.depth] if for_detection else [self.depth]
        model = VisionTransformer(_grid(image_size, for_detection), self.width, self.heads, self.depth, tapped)
        return BuiltBackbone(model, whole=model, early_variables=model.variables_before(self.depth - FINE_TUNED_BLOCKS))

    def gigaflops_at(self, image_size: tuple[int, int], for_detection: bool) -> float:
        rows, columns = _grid(image_size, for_detection)
        return super().gigaflops_at((rows * STRIDE, columns * STRIDE), for_detection)

    def rates_by_depth(self, built: BuiltBackbone) -> list[tuple["tf.Variable", float]]:
        blocks = reversed(range(self.depth))
        earlier = [(built.model.variables_before(block), LAYER_DECAY ** (self.depth - block)) for block in blocks]
        return [(variable, share) for variables, share in earlier for variable in variables]

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        return values_by_name(built.model.named_variables, file)


def _grid(image_size: tuple[int, int], for_detection: bool) -> tuple[int, int]:
    """The rows and columns of patches."""
    height, width = image_size
    if for_detection:
        return math.ceil(height / STRIDE), math.ceil(width / STRIDE)
    return round(height / CLASSIFIER_STRIDE), round(width / CLASSIFIER_STRIDE)


def shrunk_input(side: int) -> int:
    """What the backbone sees of a side in a classifier that was stored without a `backbone_size`."""
    return CLASSIFIER_STRIDE * max(math.ceil(side / 21), min(math.ceil(side / STRIDE), 8))


BACKBONES = {
    "dinov2-small": DinoV2(
        width=384,
        heads=6,
        depth=12,
        million_parameters=22.1,
        gigaflops=9.1,
        million_activations=8.2,
        detectors={"dinov2-small": "token-dense"},
        weights="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ),
}
