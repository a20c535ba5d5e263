import sys

import pytest

from benchmarks.measure import timed

MB = 1024 * 1024


def python(program):
    return [sys.executable, "-c", program]


def test_a_commands_peak_memory_is_its_own():
    held_by_the_benchmark = b"x" * (200 * MB)
    finished = timed(python(f"print(len(b'x' * {50 * MB}))"))
    assert finished.output == 50 * MB
    assert 50 < finished.peak_mb < len(held_by_the_benchmark) / MB


def test_a_command_that_fails_is_reported_with_its_log():
    with pytest.raises(SystemExit, match="failed:\nno data"):
        timed(python("raise SystemExit('no data')"))


def test_an_allowed_status_is_no_failure():
    assert timed(python("print(1); raise SystemExit(3)"), allowed_statuses=(0, 3)).output == 1
