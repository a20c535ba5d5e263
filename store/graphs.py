"""The graphs of recently exported models, on this machine's disk. A file ends in the SHA-256 of its key and graph."""

import hashlib
from contextlib import suppress
from pathlib import Path

from shardline.core import storage
from shardline.store.root import Root

CACHE = "graphs"
SUFFIX = ".graph"
MOST_FILES = 16  # of a few MB each
DIGEST_BYTES = 32


class KeptGraphs:
    """Losing one costs seconds, so a file that cannot be read or written is passed over."""

    def __init__(self, root: Root) -> None:
        self._folder = Path(storage.local_cache(root.cache(CACHE)))

    def read(self, key: str) -> bytes | None:
        try:
            stored = self._file(key).read_bytes()
        except OSError:
            return None
        graph = stored[:-DIGEST_BYTES]
        return graph if stored[-DIGEST_BYTES:] == _digest(key, graph) else None

    def write(self, key: str, graph: bytes) -> None:
        with suppress(OSError):
            storage.write_bytes(str(self._file(key)), graph + _digest(key, graph))
            newest_first = sorted(self._files(), key=lambda file: file.stat().st_mtime, reverse=True)
            for file in newest_first[MOST_FILES:]:
                file.unlink()

    def damaged_files(self) -> list[str]:
        return [str(file) for file in self._files() if self.read(file.stem) is None]

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{SUFFIX}"))

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}{SUFFIX}"


def _digest(key: str, graph: bytes) -> bytes:
    return hashlib.sha256(key.encode() + graph).digest()
