import pytest
from networks import spec_of

from shardline.models.backbones import BACKBONES
from shardline.models.card import ModelCard
from shardline.models.networks.build import build_network

DINOV2 = BACKBONES["dinov2-small"]


@pytest.mark.parametrize(
    ("side", "for_detection", "patches"), [(224, True, 14), (224, False, 16), (154, False, 11), (256, False, 18)]
)
def test_the_cost_follows_the_patches(side, for_detection, patches):
    assert DINOV2.gigaflops_at((side, side), for_detection) == pytest.approx(DINOV2.gigaflops * (patches / 14) ** 2)


@pytest.mark.parametrize(("side", "patches"), [(64, 4), (160, 8), (224, 11), (504, 24)])
def test_a_classifier_of_an_earlier_release_keeps_its_patches(side, patches):
    spec = spec_of("classification", name="dinov2-small", size=(side, side))
    card = ModelCard.model_validate({"spec": spec.model_dump(exclude={"backbone_size"}), "settings": {}})
    written_again = ModelCard.model_validate(card.model_dump())
    network = build_network(written_again.spec, blank_backbone=True)
    assert network.feature_shapes()["layout"] == [patches, patches, DINOV2.width]


def test_a_fine_grid_is_averaged_down_for_the_top():
    spec = spec_of("classification", name="dinov2-small", size=(266, 266))
    card = ModelCard.model_validate({"spec": spec.model_dump(), "settings": {}})
    network = build_network(card.spec, blank_backbone=True)
    assert network.feature_shapes()["layout"] == list(network.top[0].input_shape[0][1:]) == [10, 10, DINOV2.width]


def test_its_early_layers_are_all_before_the_last_four_blocks():
    network = build_network(spec_of("classification", name="dinov2-small", size=(32, 32)), blank_backbone=True)
    learned = set(map(id, network.trainable_variables(with_backbone=True, with_early_layers=False)))
    names = [name for name, variable in network.backbone.named_variables.items() if id(variable) in learned]
    parts = {".".join(name.split(".")[:3]) for name in names}
    assert parts == {"layernorm.weight", "layernorm.bias", *(f"encoder.layer.{number}" for number in (8, 9, 10, 11))}


def test_pretrained_blocks_learn_more_slowly_the_earlier_they_are():
    network = build_network(spec_of("classification", name="dinov2-small", size=(32, 32)), blank_backbone=True)

    def rates(backbone_rate, *names):
        factors = {id(variable): factor for variable, factor in network.rate_factors(backbone_rate)}
        return [factors[id(network.backbone.named_variables[name])] for name in names]

    names = [*(f"encoder.layer.{block}.mlp.fc1.weight" for block in (11, 10, 0)), "embeddings.cls_token"]
    assert rates(0.1, *names) == pytest.approx([0.1, 0.08, 0.1 * 0.8**11, 0.1 * 0.8**12])
    assert rates(1, *names) == [1, 1, 1, 1]
