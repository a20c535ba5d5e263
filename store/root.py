"""The layout of a root: the folder that holds every artifact, run and published model."""

import os
import re
from dataclasses import dataclass

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.storage.stored import DamagedFile, Stored

DEFAULT_ROOT = "shardline-runs"
MARKER = "shardline-root.json"  # keeps a root inside a data folder from being read as data
_DATA_FILE = re.compile(r"(?i)\.(zip|json|csv|ya?ml|(tf)?records?)$")


@dataclass(frozen=True)
class Root:
    """Gives the location of everything in a root, on a disk or in a bucket."""

    location: str

    @property
    def cleaning(self) -> str:
        """The location that `clean` locks."""
        return storage.join(self.location, "cleaning")

    @property
    def compiled(self) -> str:
        """The cache of programs for a GPU. It is on this machine's disk, also for a root in a bucket."""
        return storage.local_cache(self.cache("compiled"))

    def below(self, location: str) -> str:
        """`location` relative to the root, which is the same wherever the root is mounted."""
        return location.removeprefix(f"{self.location}/")

    def create(self) -> None:
        storage.require_writable(self.location, "Choose another with --root.")
        marker = storage.join(self.location, MARKER)
        try:
            Stored.read(marker)
        except (FileNotFoundError, DamagedFile):
            Stored().write(marker)

    def artifact(self, stage: str, key: str, *names: str) -> str:
        return storage.join(self.location, stage, key, *names)

    def cache(self, kind: str) -> str:
        return storage.join(self.location, "cache", kind)

    def run(self, run_id: str, *names: str) -> str:
        return storage.join(self.location, "runs", run_id, *names)

    def name(self, name: str, *names: str) -> str:
        """The folder of what a model name remembers, or a file in it."""
        return storage.join(self.location, "names", name, *names)

    def names(self) -> list[str]:
        """Every model name that has been used here."""
        return storage.children(self.name(""))

    def serving(self, name: str, version: int | None = None) -> str:
        """The folder that a server watches, or one version in it."""
        return storage.join(self.location, "serving", name, str(version or ""))


def root_around(location: str) -> Root | None:
    """The root that `location` lies in, if any."""
    while (parent := os.path.dirname(location)) != location:
        if storage.is_file(storage.join(parent, MARKER)):
            return Root(parent)
        location = parent
    return None


def plain_name(text: str) -> str:
    """`text` as a name that is safe in a path and in a serving address."""
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[:100]


def default_name(data: str) -> str:
    """The data's folder name, or its file's name without the extension. The data may be on another machine."""
    name = os.path.basename(data)
    looks_like_a_file = not os.path.isdir(data) and _DATA_FILE.search(name) is not None
    if os.path.isfile(data) or looks_like_a_file:
        name = os.path.splitext(name)[0]
    return plain_name(name) or "model"


def require_plain_name(text: str, option: str) -> str:
    if not text or plain_name(text) != text:
        raise bad_input(option, f"{text!r} cannot name a folder", "Use up to 100 letters, digits, '_', '-' and '.'.")
    return text
