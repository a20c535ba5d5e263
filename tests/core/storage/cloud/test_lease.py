import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import eventually

from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.storage.cloud.lease import RENEWER, lease


def test_holders_take_turns(bucket):
    counter = f"{bucket.location}/counter"
    storage.write_bytes(counter, b"")

    def add_one(_):
        with lease(f"{counter}.lock", expiry=6):
            storage.write_bytes(counter, storage.read_bytes(counter) + b"x")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(4)))
    assert storage.read_bytes(counter) == b"xxxx"
    assert storage.children(bucket.location) == ["counter"]


def test_the_lock_of_a_dead_holder_expires(bucket):
    lock = f"{bucket.location}/lock"
    storage.write_bytes(lock, b"dead")
    with lease(lock, expiry=0.2):
        assert storage.read_bytes(lock) != b"dead"


def test_a_holder_that_lost_its_lock_fails_and_leaves_the_new_one(bucket):
    lock = f"{bucket.location}/lock"
    with pytest.raises(ShardlineError, match="another run took this lock"), lease(lock, expiry=0.2):
        storage.write_bytes(lock, b"successor")
        eventually(lambda: not any(thread.name == RENEWER for thread in threading.enumerate()))
    assert storage.read_bytes(lock) == b"successor"
