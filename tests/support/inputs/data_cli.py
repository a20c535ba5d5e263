"""The data commands, run in this process."""

import typer
from typer.testing import CliRunner

from shardline.cli.commands import data as data_commands

_app = typer.Typer()
for _command in data_commands.COMMANDS:
    _app.command()(_command)


def shardline(*arguments):
    """Standard output of a command that succeeds. Input errors are raised."""
    result = CliRunner().invoke(_app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
