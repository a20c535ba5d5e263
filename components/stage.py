"""What every stage is given, and how it reuses or builds its artifact."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from shardline.components.manifests import MANIFEST, Manifest
from shardline.core import storage
from shardline.core.progress import Progress
from shardline.core.root import Root
from shardline.core.settings import Settings

Kind = TypeVar("Kind", bound=Manifest)


@dataclass(frozen=True)
class Request:
    """One run. Every location in it is absolute."""

    data: str
    root: Root
    name: str
    run_id: str
    settings: Settings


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

    def produce(self, kind: type[Kind], key: str, build: Callable[[str], Kind]) -> Kind:
        """The artifact with this key. `build` fills its folder, unless that is already complete."""
        folder = self.request.root.artifact(kind.stage, key)
        location = storage.join(folder, MANIFEST)
        if not storage.is_file(location):  # a complete artifact never changes, so reusing it takes no lock
            with storage.lock(folder):
                if not storage.is_file(location):
                    storage.remove(folder)
                    manifest = build(folder).model_copy(update={"key": key, "seconds": self.seconds})
                    manifest.write(location)
                    return manifest
        self.reused = True
        return kind.read(location)
