"""The error that `predict` reports for one input, before it goes on with the others."""

from typing import Any

from shardline.core.errors import InputError, bad_input

REPLACE = "Replace it or leave it out."


class UnreadableInput(InputError):
    """An image that cannot be read, or a video or camera that does not give all of its frames."""

    def __init__(self, where: str, cause: str, fix: str) -> None:
        super().__init__(str(bad_input(where, cause, fix)))
        self.where = where
        self.cause = cause
        self.fix = fix

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker of `multiprocessing` sends its error back pickled."""
        return type(self), (self.where, self.cause, self.fix)
