"""Timing. Everything is measured in a fresh process, one at a time."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHARDLINE = str(Path(sys.executable).with_name("shardline"))
LAUNCHER = Path(__file__).with_name("launcher.py")
GATE_REFUSED = 3  # a run's exit status
REPEATS = 3
MIN_BATCHES = 4  # in one timed interval


@dataclass(frozen=True)
class Finished:
    """A process that has ended, with the JSON that it printed."""

    seconds: float
    peak_mb: float  # of the largest process
    output: Any


def timed(command: list[str], allowed_statuses: tuple[int, ...] = (0,)) -> Finished:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        launch = [sys.executable, "-I", str(LAUNCHER), str(report), *command]
        done = subprocess.run(launch, capture_output=True, env=os.environ | {"NO_GCE_CHECK": "true"})
        measured = json.loads(report.read_text()) if done.returncode == 0 else None
    if measured is None or measured["status"] not in allowed_statuses:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr.decode()[-4000:]}")
    return Finished(measured["seconds"], measured["peak_mb"], json.loads(done.stdout))


def shardline(*arguments: object, **settings: object) -> Finished:
    """Time the installed command. In a setting's name, two underscores stand for the dot."""
    assignments = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    command = [SHARDLINE, *map(str, arguments), *assignments, "--json"]
    return timed(command, allowed_statuses=(0, GATE_REFUSED))


def call(function: str, *arguments: object, python: Sequence[str] = (sys.executable,)) -> Finished:
    """Time a function of this package, such as "baselines.keras_input.generator_rate"."""
    module, _, name = function.rpartition(".")
    program = f"import benchmarks.measure, benchmarks.{module} as m; benchmarks.measure.serve(m.{name})"
    return timed([*python, "-c", program, json.dumps(arguments, default=str)])


def median_seconds(run: Callable[[], Finished]) -> float:
    return statistics.median(run().seconds for _ in range(REPEATS))


def rates(batches: Iterator[Any], batch_size: int, first_epoch: int, seconds: float = 3.0) -> dict[str, float]:
    """The time for the first `first_epoch` images, and then the median images/s over several intervals."""
    started = time.perf_counter()
    for _ in range(max(first_epoch // batch_size, 1)):
        next(batches)
    first_epoch_seconds = time.perf_counter() - started
    rate = statistics.median(_batches_per_second(batches, seconds) * batch_size for _ in range(REPEATS))
    return {"first_epoch": first_epoch_seconds, "rate": rate}


def _batches_per_second(batches: Iterator[Any], seconds: float) -> float:
    started = time.perf_counter()
    count = 0
    elapsed = 0.0
    while elapsed < seconds or count < MIN_BATCHES:
        next(batches)
        count += 1
        elapsed = time.perf_counter() - started
    return count / elapsed


def serve(function: Callable[..., Any]) -> None:
    """The child's side of `call`: run the function, and print nothing but its result."""
    with contextlib.redirect_stdout(sys.stderr):
        result = function(*json.loads(sys.argv[1]))
    print(json.dumps(result))
