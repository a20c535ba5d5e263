"""What every stage is given, and how it reuses or builds its artifact."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.core.storage.checksums import checksums, damage
from shardline.core.storage.stored import DamagedFile
from shardline.store.manifests import MANIFEST, Manifest
from shardline.store.request import Request
from shardline.store.status import StatusFile

Kind = TypeVar("Kind", bound=Manifest)
NEVER_READ_AGAIN = ("checkpoints/", "tensorboard/")  # losing these is no reason to train again


@dataclass
class Stage:
    request: Request
    inputs: dict[str, Manifest]
    progress: Progress
    reused: bool = False
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 2)

    def input(self, kind: type[Kind]) -> Kind:
        manifest = self.inputs[kind.stage]
        assert isinstance(manifest, kind)
        return manifest

    def use(self, folder: str) -> str:
        """Keep `clean` away from a folder. A cleaning that began earlier has not seen this, and is waited for."""
        if isinstance(self.progress, StatusFile):
            self.progress.use(self.request.root.below(folder))
            storage.wait_for_lock(self.request.root.cleaning)
        return folder

    def produce(self, kind: type[Kind], key: str, build: Callable[[str], Kind], resumes: bool = False) -> Kind:
        """The artifact with this key. `build` fills its folder, unless that is already complete and intact.

        If it `resumes`, it finds there what an interrupted attempt left.
        """
        folder = self.use(self.request.root.artifact(kind.stage, key))
        manifest, _ = finished(kind, folder)  # a complete artifact never changes, so reusing it takes no lock
        if not manifest:
            with storage.lock(folder, lambda: self.progress.note("waiting for another run that does the same work")):
                manifest, fault = finished(kind, folder)
                if not manifest:
                    if fault:
                        self.progress.note(f"warning: {fault}, so this stage is done again")
                        storage.remove(storage.join(folder, MANIFEST))
                    if not resumes:
                        storage.remove(folder)
                    return self._complete(build(folder), key, folder)
        self.reused = True
        return manifest

    def _complete(self, manifest: Kind, key: str, folder: str) -> Kind:
        files = checksums(folder, lambda name: not name.startswith(NEVER_READ_AGAIN) and not name.endswith(".partial"))
        manifest = manifest.model_copy(update={"key": key, "seconds": self.seconds, "files": files})
        manifest.write(storage.join(folder, MANIFEST))
        return manifest


def finished(kind: type[Kind], folder: str) -> tuple[Kind | None, str]:
    """The artifact's manifest if it can be used, or else what is wrong with it, if it had been complete."""
    try:
        manifest = kind.read(storage.join(folder, MANIFEST))
        fault = damage(folder, manifest.files)
    except FileNotFoundError:
        return None, ""
    except DamagedFile:
        return None, f"{storage.join(folder, MANIFEST)} is damaged"
    return None if fault else manifest, fault
