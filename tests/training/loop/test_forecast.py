import math
import time

import pytest

from shardline.core.progress import Progress
from shardline.core.text.display import rough_duration
from shardline.training.checkpoints import Tally
from shardline.training.inputs.feed import BackboneWork, ImageFeed
from shardline.training.loop.forecast import Forecast, RunSize, speed_of
from shardline.training.plan import Phase

SIZE = RunSize(8000, 100, 2000, gigaflops=2, replicas=1, accelerated=False, precision="float32")
HEADS = Phase("heads", steps=6000, batch_size=8, learning_rate=0.01)


class Notes(Progress):
    def __init__(self):
        self.lines = []
        self.seconds_left = None

    def expect(self, seconds_left):
        self.seconds_left = seconds_left

    def note(self, message):
        self.lines.append(message)


class ComputingFeed(ImageFeed):
    backbone_work = BackboneWork(seconds=5, done=100, missing=12_000)


def after_steps_of_a_tenth(phases, deadline=math.inf, size=SIZE):
    notes = Notes()
    forecast = Forecast(phases, size, ComputingFeed([], []), [deadline], notes)
    forecast.add(Tally(steps=1, seconds=30), steps_left=5999, evaluations_left=12)  # tracing
    for done in range(2, 100):
        forecast.add(Tally(steps=1, seconds=0.1), steps_left=6000 - done, evaluations_left=12)
    return notes


def test_it_adds_up_steps_features_and_scoring_and_says_so_once():
    expected = "about 20 min, or less if the score levels off; then about 2 min to export and score"
    assert after_steps_of_a_tenth([HEADS]).lines == [f"expecting training to take {expected}"]


def test_a_later_phase_pays_for_its_backbone():
    fine_tuning = Phase("fine-tuning", steps=6000, batch_size=8, learning_rate=0.001, trains_backbone=True)
    assert "about 2.5 h" in after_steps_of_a_tenth([HEADS, fine_tuning]).lines[0]


@pytest.mark.parametrize(
    ("precision", "trains_early_layers", "hours"),
    [("float32", True, 21), ("float32", False, 12), ("bfloat16", False, 4.9)],
)
def test_a_costly_backbone_is_cheaper_in_bfloat16_and_with_its_early_layers_frozen(
    monkeypatch, precision, trains_early_layers, hours
):
    monkeypatch.setattr("shardline.training.loop.forecast.usable_cores", lambda: 2)
    later = Phase("fine-tuning", 6000, 8, 0.001, trains_backbone=True, trains_early_layers=trains_early_layers)
    notes = after_steps_of_a_tenth([HEADS, later], size=SIZE._replace(gigaflops=60, precision=precision))
    assert f"about {hours} h" in notes.lines[0]


def test_it_says_what_a_time_limit_leaves_out():
    [line] = after_steps_of_a_tenth([HEADS], deadline=time.monotonic() + 310).lines
    assert "about 5 min, of the 20 min that all steps would take" in line


def test_the_time_left_is_that_of_the_phase_as_it_stands():
    steps = 5901 * 0.1
    evaluations = 12 * 100 * 0.1 / 8 / 2
    features = 12_000 * 5 / 100
    assert after_steps_of_a_tenth([HEADS, HEADS]).seconds_left == pytest.approx(steps + evaluations + features)


def test_steps_and_features_that_shared_the_processor_are_each_quicker_alone():
    speed = speed_of(Tally(steps=10, seconds=6, waited=4), BackboneWork(), BackboneWork(seconds=6, done=80))
    assert speed == pytest.approx((0.1, 5 / 80))


def test_durations_are_rounded():
    assert list(map(rough_duration, [0.2, 62, 500, 7000, 400_000])) == ["5 s", "60 s", "8 min", "1.9 h", "5 days"]
