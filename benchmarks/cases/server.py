"""The server's memory under load, across a publish and a rollback."""

import io
import shutil
import tarfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from PIL import Image

from benchmarks.data import PHOTO_SIZE, WORK
from benchmarks.environments import CHECKOUT
from benchmarks.registry import Result, case
from benchmarks.runs import running_server
from shardline.store.root import Root
from shardline.store.versions import Versions
from shardline.tools.model.server.app import VERSION_HEADER
from shardline.tools.root.rollback import roll_back

# Its ResNet-18 detector takes 64 pixels, so the server's own work is not hidden behind the model's.
STORED_ROOT = CHECKOUT / "tests/stored_roots/format-1.tar.xz"
NAME = "squares"
CLIENTS = 16
REQUESTS_PER_PHASE = 500
ALLOWED_GROWTH = 1.2


def _run_phase(port: int, version: int, photo: bytes) -> list[int]:
    """Send requests from all clients until this version has answered enough of them. Returns every status."""
    statuses = []
    answered_by: Counter[str | None] = Counter()
    lock = threading.Lock()

    def send_requests(_: int) -> None:
        connection = HTTPConnection("127.0.0.1", port)
        while answered_by[str(version)] < REQUESTS_PER_PHASE and answered_by[None] == 0:
            connection.request("POST", "/predict", photo)
            response = connection.getresponse()
            response.read()
            with lock:
                statuses.append(response.status)
                answered_by[response.headers[VERSION_HEADER]] += 1  # an error has no version

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send_requests, range(CLIENTS)))
    return statuses


def _fresh_root() -> Root:
    home = WORK / "roots/server"
    shutil.rmtree(home, ignore_errors=True)
    with tarfile.open(STORED_ROOT) as archive:
        archive.extractall(home, filter="data")
    return Root(str(home / "root"))


def _publish_a_copy(root: Root) -> None:
    versions = Versions(root, NAME)
    with versions.locked():
        versions.publish(versions.folder(1), versions.retained[1].model_copy(update={"model": "copy"}))


@case(target=1)
def server_memory() -> Result:
    """How much the resident memory grows from the end of the first phase to the end of the last."""
    root = _fresh_root()
    photo = io.BytesIO()
    Image.effect_mandelbrot(PHOTO_SIZE, (-2, -1, 1, 1), 100).convert("RGB").save(photo, "JPEG")
    statuses: list[int] = []
    megabytes = []
    with running_server(root.serving(NAME)) as (process, port):

        def run_phase(version: int) -> None:
            statuses.extend(_run_phase(port, version, photo.getvalue()))
            megabytes.append(round(process.memory_info().rss / 1e6))

        started = time.perf_counter()
        run_phase(1)
        _publish_a_copy(root)
        run_phase(2)
        roll_back(root, NAME, None)
        run_phase(3)
        run_phase(3)
        seconds = time.perf_counter() - started
    if failed := [status for status in statuses if status != 200]:
        raise SystemExit(f"{len(failed)} of {len(statuses)} requests failed, the first with status {failed[0]}")
    notes = {"mb_after_each_phase": megabytes, "requests": len(statuses), "requests_per_s": len(statuses) / seconds}
    return Result(megabytes[-1] / megabytes[0], ALLOWED_GROWTH, "×", notes)
