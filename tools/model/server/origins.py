"""The sites that --allow-origin names."""

import re

from shardline.core.errors import bad_input

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?/?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}


def as_browsers_send(origin: str) -> str:
    """Origins are compared as text, so one that is spelled otherwise would never match."""
    if origin == "*":
        return origin
    found = _ORIGIN.fullmatch(origin.lower())
    if not found:
        fix = "Give a scheme and a host without a path, such as https://example.com or http://localhost:3000."
        raise bad_input("--allow-origin", f"{origin!r} is not an origin", fix)
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if port == _USUAL_PORTS.get(scheme) else port}"
