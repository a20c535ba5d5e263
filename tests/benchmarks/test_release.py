import pytest

from benchmarks.cases.release import verdict
from benchmarks.registry import CASES
from benchmarks.results import as_row
from benchmarks.schedules import Trial

RELEASE = Trial(None, 100, {"AP": 0.6, "accuracy": 0.9})


def row(**runs):
    """Each run is a data set's seconds and scores."""
    pairs = {name: (Trial(None, *run), RELEASE) for name, run in runs.items()}
    return as_row(verdict(pairs), CASES["default_vs_release"].target, {})


@pytest.mark.parametrize(
    ("seconds", "score", "met"),
    [
        pytest.param(100, 0.6, True, id="unchanged"),
        pytest.param(109, 0.59, True, id="within the noise"),
        pytest.param(111, 0.6, False, id="slower"),
        pytest.param(150, 0.61, False, id="slower, and better by chance"),
        pytest.param(150, 0.63, True, id="slower and better"),
        pytest.param(50, 0.57, False, id="faster and worse"),
    ],
)
def test_the_time_may_not_grow_without_a_better_score(seconds, score, met):
    assert row(bccd=(seconds, {"AP": score}))["met"] == met


def test_a_gain_on_one_data_set_excuses_no_other():
    slower = row(bccd=(300, {"AP": 0.7}), raccoon=(120, {"AP": 0.6}), trashnet=(50, {"accuracy": 0.9}))
    assert (slower["met"], slower["ours"], slower["baseline"]) == (False, 120, pytest.approx(110))
    worse = row(bccd=(100, {"AP": 0.7}), trashnet=(50, {"accuracy": 0.8}))
    assert (worse["met"], worse["miss"]) == (False, "trashnet: eval accuracy 0.800, where the release has 0.900")
