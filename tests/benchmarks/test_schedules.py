import pytest

from benchmarks.schedules import SHORT_RUN_SECONDS, Search, Trial, shortest_schedule

SCHEDULES = (1, 2, 3, 4, 5, 6, 7, 8, 9)


def search(score_of, first, seconds_each=SHORT_RUN_SECONDS):
    """The outcome for a goal of 0.5, and the schedules in the order in which they ran."""
    ran = []

    def run(schedule):
        ran.append(schedule)
        return Trial(schedule, schedule * seconds_each, {"AP": score_of(schedule)})

    return shortest_schedule("side", run, SCHEDULES, first, "AP", 0.5), ran


@pytest.mark.parametrize("first", [1, 4, 9])
def test_the_shortest_schedule_is_found_from_any_start_and_no_long_run_is_made_twice(first):
    for needed in SCHEDULES:
        found, ran = search(lambda schedule, needed=needed: 0.5 * schedule / needed, first)
        assert found.reached
        assert found.chosen.schedule == needed
        assert len(ran) == len(set(ran)) <= abs(needed - first) // 2 + 3


def test_a_goal_out_of_reach_is_a_miss_with_the_best_score():
    found, ran = search({5: 0.2, 7: 0.4, 9: 0.3}.get, first=5)
    assert ran == [5, 7, 9]
    assert found.chosen.schedule == 7
    assert found.miss("AP", 0.5) == "eval AP 0.400 at best, short of 0.500"


def test_a_short_run_that_was_lucky_once_is_not_chosen():
    scores = {1: iter([0.1]), 2: iter([0.6, 0.4, 0.3]), 3: iter([0.7, 0.9, 0.8]), 4: iter([0.9])}
    found, ran = search(lambda schedule: next(scores[schedule]), first=4, seconds_each=1)
    assert found.chosen == Trial(3, 3, {"AP": 0.8})
    assert ran == [4, 2, 1, 2, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("limited_score", "default_score", "seconds", "reached"),
    [(0.5, 0.9, 10, True), (0.4, 0.9, 60, True), (0.5, 0.4, 10, True), (0.3, 0.4, 60, False), (0.4, 0.3, 10, False)],
)
def test_the_default_run_counts_where_it_does_better(limited_score, default_score, seconds, reached):
    limited = Trial(5, 10, {"AP": limited_score})
    default = Trial(None, 60, {"AP": default_score})
    found = Search(limited, limited_score >= 0.5, [limited]).or_else(default, "AP", 0.5)
    assert (found.chosen.seconds, found.reached) == (seconds, reached)
    assert found.trials == [limited, default]
