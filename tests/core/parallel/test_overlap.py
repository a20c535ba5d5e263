import threading

import pytest

from shardline.core.parallel.overlap import two_at_a_time


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_it_gives_what_map_does(count):
    assert list(two_at_a_time(str, range(count))) == list(map(str, range(count)))


def test_the_first_call_runs_alone_and_the_others_in_pairs():
    pair = threading.Barrier(2, timeout=60)
    first_has_ended = threading.Event()

    def call(number):
        if number == 0:
            first_has_ended.set()
            return threading.current_thread() is threading.main_thread()
        pair.wait()
        return first_has_ended.is_set()

    assert list(two_at_a_time(call, range(5))) == [True] * 5


def test_it_reads_only_a_few_items_ahead_and_passes_on_a_failure():
    numbers = iter(range(-3, 100))
    with pytest.raises(ZeroDivisionError):
        list(two_at_a_time(lambda number: 1 / number, numbers))
    assert next(numbers) == 3
