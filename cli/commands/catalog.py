"""The commands that help to choose settings."""

from dataclasses import asdict
from typing import Annotated
from urllib.parse import urlsplit

import typer

from shardline.cli.common import Json, out, print_json


def models(as_json: Json = False) -> None:
    """List the models that model.name can choose."""
    from shardline.models.backbones import BACKBONES
    from shardline.models.catalog import MODELS

    rows = [
        {
            "task": task,
            "name": name,
            "million_parameters": model.million_parameters,
            "weights": BACKBONES[model.backbone].weights,
        }
        for task, entries in MODELS.items()
        for name, model in entries.items()
    ]
    if as_json:
        print_json({"models": rows})
        return
    out.print(f"{'task':<16}{'model.name':<17}{'parameters':>10}  pretrained weights from", style="bold")
    for row in rows:
        source = _describe_source(str(row["weights"]))
        out.print(f"{row['task']:<16}{row['name']:<17}{row['million_parameters']:>8} M  {source}")


def _describe_source(weights: str) -> str:
    if "://" in weights:
        return f"Keras Applications ({urlsplit(weights).netloc})"
    return f"Hugging Face Hub ({weights})"


def import_config(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An Object Detection API pipeline.config.")],
    as_json: Json = False,
) -> None:
    """Print the Shardline settings for an Object Detection API config."""
    from shardline.tools.data.import_config import import_config

    imported = import_config(file)
    if as_json:
        print_json(asdict(imported))
    else:
        print(imported.as_yaml(), end="")
