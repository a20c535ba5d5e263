"""How often the gate is right about generated models, with 50 eval boxes or images of each class."""

import pytest
from simulated_models import refusal_rates

TASK_NAMES = ["classification", "detection"]

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize(("class_count", "trials"), [(10, 100), (100, 40), (1000, 20)])
def test_equal_models_pass_and_worse_ones_do_not(task, class_count, trials):
    equal, class_halved, worse_overall = refusal_rates(task, class_count, [None, "class halved", 0.08], trials)
    assert equal <= 0.05
    assert class_halved >= 0.95
    assert worse_overall >= 0.95


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("frames", [1, 20])
def test_the_same_holds_for_a_plain_loss_on_a_small_split(task, frames):
    equal, plainly_worse = refusal_rates(task, 2, [None, 0.4], trials=60, per_class=10, frames=frames)
    assert equal <= 0.05
    assert plainly_worse >= 0.95
