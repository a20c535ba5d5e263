"""DINOv2 (Oquab et al., 2023): a vision transformer whose frozen features suit many kinds of image."""

from dataclasses import dataclass
from typing import ClassVar

from shardline.vision.backbones.backbone import Assignments, Backbone, BuiltBackbone
from shardline.vision.backbones.safetensors_file import values_by_name


@dataclass(frozen=True, kw_only=True)
class DinoV2(Backbone):
    strides: ClassVar[dict[str, int]] = {"4": 16}
    file_suffix = ".safetensors"
    file_description = "transformers' .safetensors"
    has_outliers = True
    fine_tuning_rate = 0.05  # at a ResNet's rate it forgets what it knew within a few steps

    width: int
    heads: int
    depth: int

    def build(self, image_size: tuple[int, int], garden_layout: bool, for_detection: bool) -> BuiltBackbone:
        from shardline.vision.backbones.vision_transformer import VisionTransformer

        # Earlier blocks know more about edges and places, which boxes need; the last one knows most about content.
        tapped = [self.depth // 3, 2 * self.depth // 3, self.depth] if for_detection else [self.depth]
        model = VisionTransformer(image_size, self.strides["4"], self.width, self.heads, self.depth, tapped)
        return BuiltBackbone(model, whole=model)

    def load(self, built: BuiltBackbone, file: str) -> Assignments:
        return values_by_name(built.model.named_variables, file)


BACKBONES = {
    "dinov2-small": DinoV2(
        width=384,
        heads=6,
        depth=12,
        million_parameters=22.1,
        gigaflops=9.1,
        weights="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ),
}
