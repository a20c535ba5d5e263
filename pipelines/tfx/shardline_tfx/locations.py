"""Local paths and bucket addresses."""

import os

Location = str | os.PathLike[str]


def is_local(location: str) -> bool:
    return "://" not in location


def absolute(location: Location) -> str:
    text = os.fspath(location)
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text
