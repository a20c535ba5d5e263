"""Fill the templates of the pages. Whatever they are given is escaped."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from shardline.core.data.masks import Corners, Mask
from shardline.core.text.display import as_typed, counted, figure, printable, rate
from shardline.evaluation.report import charts


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def svg_path(mask: Mask, box: Corners) -> str:
    from shardline.evaluation.report import shapes  # OpenCV is slow to import, and most pages have no masks

    return shapes.svg_path(mask, box)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(as_typed=as_typed, counted=counted, figure=figure, printable=printable, rate=rate)
    environment.globals.update(geometry=charts, svg_path=svg_path)
    return environment
