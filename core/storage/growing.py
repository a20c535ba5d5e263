"""A file that is of use before it is finished, such as a camera's recording."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from shardline.core import storage
from shardline.core.parallel.signals import stop_deferred


@contextmanager
def growing_file(location: str) -> Iterator[str]:
    """The path on this machine to write it to. A bucket gets what has been written, however the context ends."""
    if not storage.is_remote(location):
        os.makedirs(os.path.dirname(os.path.abspath(location)), exist_ok=True)
        yield location
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "file")
        try:
            yield path
        finally:
            if os.path.exists(path):
                with stop_deferred():
                    storage.copy_file(path, location)
