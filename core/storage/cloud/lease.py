"""A lock in a bucket: an object that its holder keeps rewriting, and that others take over once it stands still."""

import io
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from shardline.core.errors import ShardlineError
from shardline.core.storage.cloud import objects

EXPIRY = 90.0  # seconds, on the waiter's own clock, so that clocks need not agree


def _write(location: str, generation: int) -> int | None:
    return objects.upload(io.BytesIO(uuid.uuid4().hex.encode()), location, if_generation=generation)


def _acquire(location: str, expiry: float, on_wait: Callable[[], None]) -> int:
    seen, since = 0, time.monotonic()
    while True:
        free = seen == 0 or time.monotonic() - since > expiry
        if free and (held := _write(location, seen)):
            return held
        if seen == 0:
            on_wait()
        time.sleep(expiry / 60)
        if (current := objects.generation(location)) != seen:
            seen, since = current, time.monotonic()


@contextmanager
def lease(location: str, expiry: float = EXPIRY, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    held: int | None = _acquire(location, expiry, on_wait)
    released = threading.Event()

    def renew() -> None:
        nonlocal held
        while held and not released.wait(expiry / 6):
            with suppress(ShardlineError):  # an outage; the next turn tries again
                held = _write(location, held)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        if held:
            objects.delete(location, if_generation=held)
    if not held:
        raise ShardlineError(f"{location}: another run took this lock while this one was cut off. Run again.")
