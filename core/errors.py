"""Errors that reach the user as one message, without a traceback."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_CLEAN_AND_GO_ON = (
    "Free some space, as `shardline clean` does, and run the same command: it goes on from where it stopped."
)
_HIDDEN = "***"
_LOGIN = re.compile(
    r"""(?<=://)[^/\s:\[]*:(?:\S*|[^\s\d][^/@\n]*)@  # a user and a password, which may hold "@", "/" or spaces
      | (?<=://)[^/\s]+@                            # a token
      | (?<![\w.:/-])[\w.-]+:(?!//)\S+@(?!sha256:)  # without a scheme; an image's tag and digest look alike
    """,
    re.VERBOSE,
)
# Such as ?token=… or, on cameras, /user=…&password=…. In a bucket these are part of a name.
_PARAMETERS = re.compile(r"""(\b(?!gs:|s3:)\w+://[^\s?=]*[?=])\S*[^\s:.,)'"]""")


def without_credentials(text: str) -> str:
    """`text` without the logins and the parameters of any address in it."""
    logins = _LOGIN.findall(text)
    text = _LOGIN.sub(f"{_HIDDEN}@", text)
    for login in logins:  # a library that fails to parse an address quotes a part of it
        user, _, password = login.partition(":")
        for part in re.findall(r"[^:/@]+", password):
            text = re.sub(rf"(?<=['\"])({re.escape(user)}:)?{re.escape(part)}(?=['\"@])", _HIDDEN, text)
    return _PARAMETERS.sub(rf"\1{_HIDDEN}", text)


class ShardlineError(Exception):
    """A failure that Shardline can explain. Exit status 1."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class InputError(ShardlineError):
    """Bad data or settings. Exit status 2."""

    exit_status = 2


def bad_input(where: object, cause: str, fix: str) -> InputError:
    """Every input error has this form: the file or setting, the cause, and the fix."""
    return InputError(f"{where}: {cause.rstrip('.')}. {fix}")


def full_disk(where: str, fix: str = _CLEAN_AND_GO_ON) -> ShardlineError:
    return ShardlineError(f"{where}: the disk is full. {fix}")


@contextmanager
def full_disk_explained(where: str, fix: str = _CLEAN_AND_GO_ON) -> Iterator[None]:
    """Turn any error that a full disk causes in this context into `full_disk`."""
    try:
        yield
    except Exception as error:  # TensorFlow has error types of its own, and only quotes the system's words
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            # A bucket is never full, so then it was a local cache or a temporary file.
            raise full_disk("this machine" if "://" in where else where, fix) from error
        raise
