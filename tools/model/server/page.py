"""The page at `/`, on which one tries the model."""

from importlib import resources

from jinja2 import Environment
from starlette.responses import Response

from shardline.core.text.display import printable
from shardline.inference.drawing import COLOURS
from shardline.tools.model.server.served import ServedModel

ASSET_TYPES = {"/page.css": "text/css", "/page.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_response(name: str, model: ServedModel, captures: bool) -> Response:
    template = Environment(autoescape=True).from_string(_read("page.html"))
    page = template.render(
        name=printable(name), version=model.version, task=model.spec.task, colours=",".join(COLOURS), captures=captures
    )
    return Response(page, headers=_HEADERS, media_type="text/html")


def asset_response(path: str) -> Response:
    """`path` is one of `ASSET_TYPES`."""
    return Response(_read(path.removeprefix("/")), headers=_HEADERS, media_type=ASSET_TYPES[path])


def _read(name: str) -> str:
    return resources.files(__package__).joinpath("templates").joinpath(name).read_text(encoding="utf-8")
