import pytest

from shardline.arguments import parse_assignments, with_preset
from shardline.core.settings.loading import load_settings
from shardline.running import DEMO_STEPS, demo_settings


@pytest.mark.parametrize(
    ("assignments", "preset", "steps"),
    [
        ([], None, DEMO_STEPS),
        (["model.image_size=160"], "fast", DEMO_STEPS),
        (["train.backbone=frozen"], "accurate", DEMO_STEPS),
        (["train.steps=7"], None, 7),
        (["Train.Steps=7"], None, 7),
        (["train.steps=null"], None, None),
        ([], "accurate", None),
        (["preset=accurate"], None, None),
        (["model.weights=none"], None, None),
        (["train.backbone=fine-tune"], None, None),
    ],
)
def test_the_demo_is_short_unless_the_user_asks_for_more(assignments, preset, steps):
    overrides = demo_settings(with_preset(parse_assignments(assignments), preset))
    assert load_settings(None, overrides).train.steps == steps
