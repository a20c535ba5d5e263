import pytest

from shardline.training.checkpoints import PhaseState
from shardline.training.loop.pace import LEVELLED_PACE, Pace


def places_visited(pace, step_seconds, owed=0.0):
    """Run a phase on a pretended clock. The owed time is spent evenly over the first ten steps."""
    now = 0.0
    visited = []
    while pace.position.done < pace.steps:
        visited.append(pace.position.done)
        now += step_seconds
        if len(visited) <= 10:
            now += owed / 10
        pace.note_step_seconds(step_seconds)
        pace.position.done += pace.places(1, now, owed * max(1 - len(visited) / 10, 0))
    return visited, now


def test_with_time_enough_no_place_is_skipped():
    visited, _ = places_visited(Pace(100, PhaseState(), patience=3, deadline=101), step_seconds=1)
    assert visited == list(range(100))


@pytest.mark.parametrize("owed", [0, 30])
def test_a_time_limit_thins_the_whole_schedule_evenly(owed):
    visited, end = places_visited(Pace(1000, PhaseState(), patience=3, deadline=80), step_seconds=1, owed=owed)
    assert 79 <= end <= 81
    quarters = [sum(start <= place < start + 250 for place in visited) for start in range(0, 1000, 250)]
    assert max(quarters) - min(quarters) <= 2


def test_a_levelled_score_hurries_the_rest_for_good():
    pace = Pace(100, PhaseState(), patience=2)
    for rank in (0.5, 0.501, 0.6, 0.601):
        pace.note_rank(rank)
        assert pace.places(1, now=0, seconds_owed=0) == 1
    for rank in (0.602, 0.9):
        pace.note_rank(rank)
        assert pace.places(1, now=0, seconds_owed=0) == LEVELLED_PACE


def test_a_score_that_levels_off_near_the_end_changes_nothing():
    pace = Pace(100, PhaseState(done=80), patience=1)
    for rank in (0.5, 0.5):
        pace.note_rank(rank)
    assert pace.places(1, now=0, seconds_owed=0) == 1
