"""The `serve` command."""

from typing import Annotated

import typer

from shardline.cli.common import err
from shardline.core.text.display import printable


def serve(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="ROOT/serving/NAME to follow its versions, or any one model.")
    ],
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines connect.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8501,
    name: Annotated[str | None, typer.Option(help="The model's name in /v1/models/NAME. By default NAME.")] = None,
    max_mb: Annotated[int, typer.Option(min=1, help="The largest body of a request, in MB.")] = 32,
    max_megapixels: Annotated[int, typer.Option(min=1, help="The most pixels in a request, in millions.")] = 64,
) -> None:
    """Serve a model over HTTP, with TensorFlow Serving's REST routes and a page to try it on."""
    from shardline.tools.model.server.limits import Limits
    from shardline.tools.model.server.running import run_server

    limits = Limits(body_bytes=max_mb * 1_000_000, pixels=max_megapixels * 1_000_000)
    run_server(model, name, host, port, limits, note=lambda line: err.print(printable(line)))
