"""Stopwatches. Everything is measured in a fresh process, one at a time."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHARDLINE = str(Path(sys.executable).with_name("shardline"))
REPEATS = 3


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float  # of the largest process
    output: Any


def _timed(command: list[str], allowed: tuple[int, ...] = (0,)) -> Finished:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=log, env=os.environ | {"NO_GCE_CHECK": "true"})
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if process.returncode not in allowed:
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read().decode()[-4000:]}")
        return Finished(seconds, usage.ru_maxrss / 1024, json.load(out))


def shardline(*arguments: object, **settings: object) -> Finished:
    """The installed command. In a setting's name, two underscores stand for the dot."""
    assignments = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    return _timed([SHARDLINE, *map(str, arguments), *assignments, "--json"], allowed=(0, 3))


def call(function: str, *arguments: object) -> Finished:
    """A function of this package, such as "baselines.keras_input.generator_rate"."""
    module, _, name = function.rpartition(".")
    program = f"import benchmarks.measure, benchmarks.{module} as m; benchmarks.measure.serve(m.{name})"
    return _timed([sys.executable, "-c", program, json.dumps(arguments, default=str)])


def median_seconds(run: Callable[[], Finished]) -> float:
    return statistics.median(run().seconds for _ in range(REPEATS))


def rates(batches: Iterator[Any], batch_size: int, first_epoch: int, seconds: float = 3.0) -> dict[str, float]:
    """The time for the first `first_epoch` images, and then the median images/s of several stretches."""
    started = time.perf_counter()
    for _ in range(max(first_epoch // batch_size, 1)):
        next(batches)
    first, stretches = time.perf_counter() - started, []
    for _ in range(REPEATS):
        started, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds or count < 4:
            next(batches)
            count += 1
        stretches.append(count * batch_size / elapsed)
    return {"first_epoch": first, "rate": statistics.median(stretches)}


def serve(function: Callable[..., Any]) -> None:
    """The other end of `call`."""
    with contextlib.redirect_stdout(sys.stderr):
        result = function(*json.loads(sys.argv[1]))
    print(json.dumps(result))
