"""The layout of a root: the folder that holds every artifact, run and published model."""

import os
import re
from dataclasses import dataclass

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.storage.stored import Stored

DEFAULT_ROOT = "shardline-runs"
MARKER = "shardline-root.json"  # keeps a root inside a data folder from being read as data
_DATA_FILE = re.compile(r"(?i)\.(zip|json|csv|ya?ml|(tf)?records?)$")


@dataclass(frozen=True)
class Root:
    location: str

    @property
    def cleaning(self) -> str:
        """What `clean` holds a lock on."""
        return storage.join(self.location, "cleaning")

    def below(self, location: str) -> str:
        """The same from wherever the root is mounted."""
        return location.removeprefix(f"{self.location}/")

    def create(self) -> None:
        storage.require_writable(self.location, "Choose another with --root.")
        if not Stored.read_if_there(marker := storage.join(self.location, MARKER)):
            Stored().write(marker)

    def artifact(self, stage: str, key: str, *names: str) -> str:
        return storage.join(self.location, stage, key, *names)

    def cache(self, kind: str) -> str:
        return storage.join(self.location, "cache", kind)

    def run(self, run_id: str, *names: str) -> str:
        return storage.join(self.location, "runs", run_id, *names)

    def name(self, name: str, *names: str) -> str:
        return storage.join(self.location, "names", name, *names)

    def names(self) -> list[str]:
        return storage.children(self.name(""))

    def serving(self, name: str, version: int | None = None) -> str:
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
    """The data's folder name, or its file's name without the ending. The data need not be in reach."""
    last = os.path.basename(data)
    is_file = os.path.isfile(data) or (not os.path.isdir(data) and _DATA_FILE.search(last))
    return plain_name(os.path.splitext(last)[0] if is_file else last) or "model"


def require_plain_name(text: str, option: str) -> str:
    if not text or plain_name(text) != text:
        raise bad_input(option, f"{text!r} cannot name a folder", "Use up to 100 letters, digits, '_', '-' and '.'.")
    return text
