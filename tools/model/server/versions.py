"""Keep the highest version of a serving folder loaded. A rollback is published as a higher version too."""

import ctypes
import gc
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.storage.file_info import FileInfo
from shardline.inference.runtimes import open_runtime
from shardline.models.recorded import recorded_checksums
from shardline.store.versions import LAST_FILE
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.served import ServedModel

POLL_SECONDS = 1
BUCKET_POLL_SECONDS = 30
RETRY_SECONDS = 300  # for a version that failed and has not changed, in case memory or the network was the cause


class VersionStatus(NamedTuple):
    state: str  # in TensorFlow Serving's words: LOADING, AVAILABLE or END
    error: str = ""


class _Published(NamedTuple):
    """A version as it is stored. It differs once its files have been replaced."""

    number: int
    folder: str
    files: tuple[FileInfo, ...]
    modified: tuple[int, ...]  # on a disk, where a listing has no checksums


class ModelVersions:
    """`current` is replaced only by a model that has loaded and run. A request keeps the one that it began with."""

    current: ServedModel

    def __init__(self, typed: str, metrics: Metrics, note: Callable[[str], None]) -> None:
        """`typed` is a serving folder, which is followed, or one model, which is not."""
        self._location = storage.absolute(typed)
        self._metrics = metrics
        self._note = note
        self._loaded: _Published | None = None
        self._failed_at: dict[_Published, float] = {}
        self._statuses: dict[int, VersionStatus] = {}
        self.name = os.path.basename(self._location)
        if storage.is_folder(self._location) and next(self._published(), None):
            self.refresh()
            if not self._loaded:
                fix = "Publish one with `shardline run`, or copy the whole folder again."
                raise bad_input(typed, "none of its versions can be loaded", fix)
        elif self.name.isdecimal():
            self._serve(ServedModel(open_runtime(typed), int(self.name)))
            self.name = os.path.basename(os.path.dirname(self._location))
        else:
            self._serve(ServedModel(open_runtime(typed), version=1))
            if storage.is_file(self._location):
                self.name = os.path.splitext(self.name)[0]

    @property
    def statuses(self) -> dict[int, VersionStatus]:
        """Of every version that has been tried, highest first."""
        statuses = self._statuses | {self.current.version: VersionStatus("AVAILABLE")}
        return dict(sorted(statuses.items(), reverse=True))

    @contextmanager
    def following(self) -> Iterator[None]:
        """Look for other versions in a thread of its own."""
        stopped = threading.Event()
        if self._loaded:
            threading.Thread(target=self._follow, args=[stopped], name="versions", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def refresh(self) -> bool:
        """Serve the highest version that loads. Returns whether that is another than before."""
        for version in self._published():
            if version == self._loaded:
                break
            failed_at = self._failed_at.get(version)
            failed_lately = failed_at is not None and time.monotonic() - failed_at < RETRY_SECONDS
            if not failed_lately and self._load(version):
                return True
            if self._loaded and version.number == self._loaded.number:
                break  # its files are damaged, but the model in memory is sound
        return False

    def _follow(self, stopped: threading.Event) -> None:
        interval = BUCKET_POLL_SECONDS if storage.is_remote(self._location) else POLL_SECONDS
        last_error = ""
        while not stopped.wait(interval):
            try:
                if self.refresh():
                    self._note(f"Serving version {self.current.version}")
                    stopped.wait(interval)  # for the earlier model's requests to finish
                    _release_memory()
                last_error = ""
            except Exception as error:  # a volume or a bucket may be away for a while
                if str(error) != last_error:
                    self._note(f"Cannot look for other versions: {error}")
                last_error = str(error)

    def _published(self) -> Iterator[_Published]:
        """Highest first."""
        names = [name for name in storage.children(self._location) if name.isdecimal()]
        for name in sorted(names, key=int, reverse=True):
            folder = storage.join(self._location, name)
            if not storage.is_file(storage.join(folder, LAST_FILE)) and _may_be_arriving(folder):
                continue
            files = tuple(storage.list_files(folder))
            on_disk = () if storage.is_remote(folder) else files
            modified = tuple(os.stat(os.path.join(folder, file.name)).st_mtime_ns for file in on_disk)
            yield _Published(int(name), folder, files, modified)

    def _load(self, version: _Published) -> bool:
        self._statuses[version.number] = VersionStatus("LOADING")
        try:
            model = ServedModel(open_runtime(version.folder), version.number)
        except Exception as error:  # whatever is wrong with it, the current model goes on
            self._failed_at[version] = time.monotonic()
            self._metrics.load_failures.inc()
            self._note(f"Version {version.number} does not load: {error}")
            self._statuses[version.number] = VersionStatus("END", str(error))
            return False
        self._loaded = version
        self._serve(model)
        return True

    def _serve(self, model: ServedModel) -> None:
        self.current = model
        self._statuses[model.version] = VersionStatus("END")  # from when it is no longer the current one
        self._metrics.begin(model.tally)


def _may_be_arriving(folder: str) -> bool:
    """Shardline publishes to a disk in one rename, so there a version of its own that lacks a file has lost it."""
    return storage.is_remote(folder) or not recorded_checksums(folder)


def _release_memory() -> None:
    """A SavedModel is full of reference cycles, and glibc would keep the pages that it frees."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
