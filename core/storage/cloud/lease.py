"""A lock in a bucket: an object that its holder keeps rewriting, and that others take over once it stops changing."""

import io
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from shardline.core.errors import ShardlineError
from shardline.core.storage.backends import bucket_backend_for
from shardline.core.storage.file_info import ABSENT, Generation

EXPIRY = 90.0  # seconds, on the waiter's own clock, so that clocks need not agree
POLLS_PER_EXPIRY = 60
RENEWALS_PER_EXPIRY = 6
RENEWER = "lease renewer"  # its thread's name


def _rewrite(location: str, generation: Generation) -> Generation | None:
    """Give the lock new content if it is still at `generation`. Return its new generation, or None if it was not."""
    content = io.BytesIO(uuid.uuid4().hex.encode())
    return bucket_backend_for(location).upload(content, location, if_generation=generation)


def _acquire(location: str, expiry: float, on_wait: Callable[[], None]) -> Generation:
    last_seen = ABSENT
    unchanged_since = time.monotonic()
    while True:
        expired = time.monotonic() - unchanged_since > expiry
        if last_seen == ABSENT or expired:
            held = _rewrite(location, last_seen)
            if held:
                return held
        if last_seen == ABSENT:
            on_wait()
        time.sleep(expiry / POLLS_PER_EXPIRY)
        current = bucket_backend_for(location).generation(location)
        if current != last_seen:
            last_seen = current
            unchanged_since = time.monotonic()


@contextmanager
def lease(location: str, expiry: float = EXPIRY, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the lock, and renew it in the background. Leaving the context fails if another process took it over."""
    held: Generation | None = _acquire(location, expiry, on_wait)
    released = threading.Event()

    def renew() -> None:
        nonlocal held
        while held and not released.wait(expiry / RENEWALS_PER_EXPIRY):
            with suppress(ShardlineError):  # an outage; the next renewal tries again
                held = _rewrite(location, held)

    renewer = threading.Thread(target=renew, name=RENEWER, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        if held:
            bucket_backend_for(location).delete(location, if_generation=held)
    if not held:
        raise ShardlineError(f"{location}: another run took this lock while this one was cut off. Run again.")
