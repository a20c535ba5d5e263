"""Errors that reach the user as one message, without a traceback."""


class ShardlineError(Exception):
    """A failure that Shardline can explain. Exit status 1."""

    exit_status = 1


class InputError(ShardlineError):
    """Bad data or settings. Exit status 2."""

    exit_status = 2


def bad_input(where: object, cause: str, fix: str) -> InputError:
    """The one shape of an input error: the file or setting, the cause, and the fix."""
    return InputError(f"{where}: {cause.rstrip('.')}. {fix}")
