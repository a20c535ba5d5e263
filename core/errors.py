"""Errors that reach the user as one message, without a traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager


class ShardlineError(Exception):
    """A failure that Shardline can explain. Exit status 1."""

    exit_status = 1


class InputError(ShardlineError):
    """Bad data or settings. Exit status 2."""

    exit_status = 2


def bad_input(where: object, cause: str, fix: str) -> InputError:
    """The one shape of an input error: the file or setting, the cause, and the fix."""
    return InputError(f"{where}: {cause.rstrip('.')}. {fix}")


def full_disk(where: str) -> ShardlineError:
    fix = "Free some space, as `shardline clean` does, and run the same command: it goes on from where it stopped."
    return ShardlineError(f"{where}: the disk is full. {fix}")


@contextmanager
def full_disk_explained(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # TensorFlow has error types of its own, and only quotes the system's words
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise full_disk(where if "://" not in where else "this machine") from error
        raise
