import os
import subprocess
import sys
from contextlib import closing

import pytest

from shardline.core.errors import ShardlineError
from shardline.core.parallel import processes
from shardline.core.parallel.processes import ITEMS_PER_CALL, PENDING_PER_PROCESS, in_processes, processes_for

GB = 10**9
KILLED_AT_WORK = """
import os, signal
from shardline.core.parallel.processes import in_processes
for _ in in_processes(abs, range(1000), 1):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(
    ("cores", "memory", "images", "expected"),
    [
        (2, 8 * GB, 100_000, 0),
        (16, 128 * GB, 364, 0),
        (16, 128 * GB, 4923, 16),
        (96, 128 * GB, 4923, 19),
        (96, 4 * GB, 100_000, 10),
        (96, 2 * GB, 100_000, 0),
    ],
)
def test_only_many_images_on_many_cores_get_processes(monkeypatch, cores, memory, images, expected):
    monkeypatch.setattr(processes, "usable_cores", lambda: cores)
    monkeypatch.setattr(processes, "usable_memory", lambda: memory)
    assert processes_for(images) == expected


def test_it_reads_only_a_few_items_ahead():
    numbers = iter(range(10_000))
    with closing(in_processes(str, numbers, 1)) as results:
        assert next(results) == "0"
    assert next(numbers) == (PENDING_PER_PROCESS + 1) * ITEMS_PER_CALL


def test_a_worker_that_dies_is_explained():
    with pytest.raises(ShardlineError, match="more free memory"):
        list(in_processes(os._exit, [1], 1))


def test_the_workers_of_a_killed_parent_end():
    """They share its output, which is read to its end."""
    assert subprocess.run([sys.executable, "-c", KILLED_AT_WORK], capture_output=True, timeout=60).returncode == -9
