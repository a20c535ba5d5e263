"""The `suggest` command."""

from typing import Annotated

import typer

import shardline
from shardline.arguments import LabelFormat
from shardline.cli.common import Json, finish


def suggest(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's folder, ROOT/serving/NAME, or an exported file.")
    ],
    images: Annotated[list[str], typer.Argument(metavar="IMAGES...", help="Images, videos or their folders.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many to pick.")] = 20,
    out: Annotated[
        str | None, typer.Option("--out", metavar="DIR", help="Write them there, with pre-labels to correct.")
    ] = None,
    to: Annotated[
        LabelFormat | None, typer.Option("--to", help="The pre-labels' format.", case_sensitive=False)
    ] = None,
    as_json: Json = False,
) -> None:
    """Pick the images that are most worth labelling next."""
    finish(shardline.suggest(model, images, count=count, out=out, to=to), as_json)
