import pytest

from benchmarks.gpu.scores import Aims, verdict
from benchmarks.measure import Finished

AIMS = Aims({"AP50": 0.7, "AP": 0.4}, {"AP50": 0.8, "AP": 0.5}, most_seconds=100)


def run(ap50, ap, seconds=50):
    return Finished(seconds, 0, {"metrics": {"eval": {"AP50": ap50, "AP": ap}}})


def test_one_low_score_of_one_seed_decides():
    runs = {("fast", 0): run(0.7, 0.4), ("accurate", 0): run(0.9, 0.6), ("accurate", 1): run(0.9, 0.45)}
    result = verdict(AIMS, runs)
    assert (result.ours, result.baseline, result.ratio, result.miss) == (0.45, 0.5, pytest.approx(0.9), "")
    assert result.notes["fast, seed 0"] == {"AP50": 0.7, "AP": 0.4, "seconds": 50}


def test_only_accurate_has_a_limit_on_its_time():
    result = verdict(AIMS, {("fast", 0): run(1, 1, seconds=200), ("accurate", 1): run(1, 1, seconds=101)})
    assert result.miss == "seed 1 took 101 s, where 100 are allowed"
