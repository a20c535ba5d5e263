import pytest
from networks import spec_of

from shardline.models.backbones import BACKBONES
from shardline.models.networks.build import build_network

DINOV2 = BACKBONES["dinov2-small"]


@pytest.mark.parametrize(
    ("side", "for_detection", "patches"), [(224, True, 14), (224, False, 11), (160, False, 8), (64, False, 4)]
)
def test_the_cost_follows_the_patches(side, for_detection, patches):
    assert DINOV2.gigaflops_at((side, side), for_detection) == pytest.approx(DINOV2.gigaflops * (patches / 14) ** 2)


def test_its_early_layers_are_all_before_the_last_four_blocks():
    network = build_network(spec_of("classification", name="dinov2-small", size=(32, 32)), blank_backbone=True)
    learned = set(map(id, network.trainable_variables(with_backbone=True, with_early_layers=False)))
    names = [name for name, variable in network.backbone.named_variables.items() if id(variable) in learned]
    parts = {".".join(name.split(".")[:3]) for name in names}
    assert parts == {"layernorm.weight", "layernorm.bias", *(f"encoder.layer.{number}" for number in (8, 9, 10, 11))}
