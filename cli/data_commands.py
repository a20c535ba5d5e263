"""The commands that work on data alone."""

import typer


def register(app: typer.Typer) -> None:
    pass
