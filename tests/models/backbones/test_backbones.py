import re
import subprocess
import sys

from shardline.models.backbones import BACKBONES
from shardline.models.weights.source import is_address


def test_the_catalogue_loads_no_tensorflow():
    script = "import sys, shardline.models.catalog; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_weights_on_the_hub_are_pinned_to_a_commit():
    revisions = [backbone.revision for backbone in BACKBONES.values() if not is_address(backbone.weights)]
    assert revisions
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in revisions)
