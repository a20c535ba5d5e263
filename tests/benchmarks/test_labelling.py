import pytest

from benchmarks.cases.labelling import tenths_to_reach


def test_the_labels_needed_are_read_off_where_the_curve_first_reaches_the_goal():
    scores = [0.5, 0.7, 0.9, 0.8]
    assert [tenths_to_reach(goal, scores) for goal in (0.4, 0.7, 0.75, 0.95)] == [0, 1, pytest.approx(1.25), None]
