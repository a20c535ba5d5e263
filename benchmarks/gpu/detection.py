"""Whole commands on BCCD: a first run, what comes after it, and Ultralytics' run."""

import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.data import voc_folder
from benchmarks.environments import peer_python
from benchmarks.gpu.setup import ACCELERATOR, SIZES, TORCH_DEVICE, notes_of, run_on_card
from benchmarks.measure import Finished, call
from benchmarks.registry import Result, gpu_case
from benchmarks.runs import OTHER_LEARNING_RATE, ROOTS, copy_of_root, empty_root, history_of, run_sweep, running_server
from benchmarks.shared_split import shared_set
from shardline.training.devices.gpu import gpu_memories

FAST = {"preset": "fast", **SIZES.settings}
STEP_IMAGES = 8
SECONDS_BETWEEN_REQUESTS = 0.2
SECONDS_FOR_AN_ANSWER = 60


@cache
def _first_run() -> Finished:
    return run_on_card(voc_folder(), empty_root("fast"), **FAST)


def _root_after_first_run() -> Path:
    _first_run()
    return copy_of_root(ROOTS / "fast")


@gpu_case(target=1)
def bccd_first_run() -> Result:
    return Result(_first_run().seconds, 28, "s", notes_of(_first_run()))


@gpu_case(target=1)
def bccd_next_idea() -> Result:
    run = run_on_card(voc_folder(), _root_after_first_run(), train__learning_rate=OTHER_LEARNING_RATE, **FAST)
    return Result(run.seconds, 16, "s", notes_of(run))


@gpu_case(target=1)
def bccd_step() -> Result:
    """The time for 8 cached images, whatever the batch size. The median leaves out compiling and making features."""
    rate = statistics.median(point.images_per_second for point in history_of(_first_run()))
    return Result(1000 * STEP_IMAGES / rate, 4, "ms", {"images_per_s": rate})


@gpu_case(target=1)
def bccd_sweep() -> Result:
    swept = run_sweep(voc_folder(), _root_after_first_run(), train__accelerator=ACCELERATOR, **FAST)
    return Result(swept.seconds, 60, "s", {"scores": swept.output["run"]["metrics"]["eval"]})


def _require_answer(port: int, photo: bytes) -> None:
    connection = HTTPConnection("127.0.0.1", port, timeout=SECONDS_FOR_AN_ANSWER)
    connection.request("POST", "/predict", photo)
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(f"The server answered {response.status}: {response.read()!r}")
    connection.close()


@gpu_case(target=1)
def shared_card() -> Result:
    """Two runs beside a server that answers throughout, against two runs one after the other."""
    alone = _first_run()
    photo = min((voc_folder() / "JPEGImages").iterdir()).read_bytes()
    free_before = sum(gpu_memories())
    with running_server(alone.output["model"]) as (_, port), ThreadPoolExecutor() as pool:
        _require_answer(port, photo)
        free = [sum(gpu_memories())]  # after each request
        runs = [pool.submit(run_on_card, voc_folder(), empty_root(name), **FAST) for name in ("one", "other")]
        while wait(runs, SECONDS_BETWEEN_REQUESTS).not_done:
            _require_answer(port, photo)
            free.append(sum(gpu_memories()))
    notes = {
        "requests": len(free),
        "server_card_mb": (free_before - free[0]) / 1e6,
        "peak_card_mb": (free_before - min(free)) / 1e6,
    }
    miss = "" if free[0] < free_before else "the server took none of the card's memory"
    return Result(max(run.result().seconds for run in runs), 2 * alone.seconds, "s", notes, miss)


@gpu_case(target=1)
def bccd_vs_ultralytics() -> Result:
    """Each side's default run. Without a network Ultralytics starts from random weights, so only its time counts."""
    scratch = empty_root("peer")
    data = shutil.copytree(shared_set("bccd"), scratch / "data")  # it writes its caches among the labels
    python = peer_python("peers-gpu", scratch)
    peer = call("peers.on_gpu.ultralytics_run", data, scratch, TORCH_DEVICE, SIZES.yolo_options, python=python)
    ours = run_on_card(shared_set("bccd"), empty_root("default"), **SIZES.settings)
    return Result(ours.seconds, peer.seconds, "s", notes_of(ours) | {"Ultralytics": peer.output})
