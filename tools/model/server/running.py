"""Start the server, and run it until it is told to stop."""

import gc
import socket
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import uvicorn

from shardline.core.errors import bad_input
from shardline.tools.model.server.app import make_app
from shardline.tools.model.server.capture import Capture
from shardline.tools.model.server.limits import Limits
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.origins import as_browsers_send
from shardline.tools.model.server.versions import ModelVersions

FINISH_SECONDS = 20  # for the requests in progress, after Ctrl-C or SIGTERM
IDLE_SECONDS = 75  # longer than load balancers keep a connection, so that they never use one that has just closed
USUAL_GC_THRESHOLD = 700


def run_server(
    model: str,
    name: str | None,
    host: str,
    port: int,
    limits: Limits,
    origins: Sequence[str],
    capture_folder: str | None,
    capture_bytes: int,
    note: Callable[[str], None],
) -> None:
    """The port is taken before the model loads, to fail early, but accepts connections only afterwards."""
    allowed = [as_browsers_send(origin) for origin in origins]
    with _bind(host, port) as listener:
        metrics = Metrics()
        capture = None if capture_folder is None else Capture(capture_folder, capture_bytes, metrics, note)
        versions = ModelVersions(model, metrics, note)
        name = name or versions.name
        config = uvicorn.Config(
            make_app(versions, name, limits, metrics, allowed, capture),
            lifespan="off",
            ws="none",
            log_level="error",
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=FINISH_SECONDS,
        )
        # The command line collects garbage rarely, but here a little of it can hold on to whole images.
        gc.set_threshold(USUAL_GC_THRESHOLD)
        listener.listen(config.backlog)
        note(f"Serving {name}, version {versions.current.version}, at {_address(listener)}")
        if capture:
            note(
                f"Keeping the newest {capture_bytes / 1e6:,g} MB of unfamiliar and uncertain images in {capture_folder}"
            )
        with versions.following(), capture or nullcontext():
            uvicorn.Server(config).run([listener])


def _bind(host: str, port: int) -> socket.socket:
    fix = "Give --host an address of this machine, and --port a free port."
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise bad_input(f"--host {host}", "there is no such address", fix) from None
    family, kind, protocol, _, address = min(addresses)  # IPv4, where the name has both
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise bad_input(f"{host}:{port}", f"cannot listen here ({error.strerror})", fix) from None
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
