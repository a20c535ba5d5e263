import pytest

from shardline.core.data.spool import MOST_BYTES_IN_MEMORY, Spool
from shardline.core.parallel.beam import in_threads


def test_more_items_than_stay_in_memory_are_all_found_again():
    count = 3000
    distinct = [number.to_bytes(2) + bytes(5 * MOST_BYTES_IN_MEMORY // (2 * count)) for number in range(count)]
    spool = Spool()
    numbers = list(in_threads(spool.add, distinct))
    assert [spool[number] for number in numbers] == distinct
    assert sorted(spool) == distinct
    with pytest.raises(IndexError):
        spool[count]
