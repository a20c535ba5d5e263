import pickle
import tempfile
import tracemalloc

import pytest

from shardline.core.data.spool import MOST_BYTES_IN_MEMORY, MOST_IN_A_LIST, Spool, selected, spooled
from shardline.core.errors import ShardlineError
from shardline.core.parallel.overlap import in_threads

MANY = 2 * MOST_IN_A_LIST


def names(count):
    return (f"image {number:0500d}" for number in range(count))


@pytest.mark.parametrize("count", [10, MOST_IN_A_LIST, MOST_IN_A_LIST + 1, MANY])
def test_items_come_out_as_they_went_in(count):
    expected = list(names(count))
    items = spooled(names(count))
    assert list(items) == expected
    assert len(items) == count
    assert items[-1] == expected[-1]
    assert list(selected(items[1::2], [3, 0, 3])) == [expected[7], expected[1], expected[7]]
    assert list(in_threads(items.__getitem__, range(10))) == expected[:10]
    with pytest.raises(IndexError):
        items[count]


def test_a_selection_is_sent_to_a_worker_as_a_list():
    sent = pickle.dumps(selected(spooled(range(MANY)), [MANY - 1, 2]))
    assert pickle.loads(sent) == [MANY - 1, 2]


def test_neither_many_items_nor_a_selection_of_them_stay_in_memory():
    tracemalloc.start()
    try:
        backwards = selected(spooled(names(MANY)), reversed(range(MANY)))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 50 * len(backwards)


def test_more_items_than_stay_in_memory_are_all_found_again():
    count = 3000
    distinct = [number.to_bytes(2) + bytes(5 * MOST_BYTES_IN_MEMORY // (2 * count)) for number in range(count)]
    spool = Spool()
    numbers = list(in_threads(spool.add, distinct))
    assert [spool[number] for number in numbers] == distinct
    assert sorted(spool) == distinct
    with pytest.raises(IndexError):
        spool[count]


def test_a_full_disk_is_explained(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "w+b"))  # noqa: SIM115
    with pytest.raises(ShardlineError, match=r"the disk is full.*TMPDIR"):
        Spool([bytes(2 * MOST_BYTES_IN_MEMORY)])
