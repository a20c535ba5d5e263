import re
import subprocess
import sys

from shardline.models.backbones import BACKBONES
from shardline.models.catalog import MODELS, find_model
from shardline.models.weights.source import Weights, is_address


def test_the_catalogue_loads_no_tensorflow():
    script = "import sys, shardline.models.catalog; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_weights_on_the_hub_are_pinned_to_a_commit():
    revisions = [backbone.revision for backbone in BACKBONES.values() if not is_address(backbone.weights)]
    assert revisions
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in revisions)


def test_a_name_has_one_backbone_in_both_tasks_and_it_is_no_replaced_one():
    replaced = {backbone.replaces for backbone in BACKBONES.values()} - {None}
    assert replaced < set(BACKBONES)
    for models in MODELS.values():
        for name, model in models.items():
            assert model.backbone == find_model(name).backbone
            assert model.backbone not in replaced


def test_a_random_start_is_keyed_by_its_layers():
    assert Weights("none", "mobilenetv2").identity == "timm-mobilenetv2"
