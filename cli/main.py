"""The `shardline` command."""

import sys

import typer

from shardline.cli import data_commands
from shardline.cli.common import err, print_json
from shardline.core.errors import ShardlineError

app = typer.Typer(
    help="From a folder of labelled images to a published TensorFlow model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
data_commands.register(app)


def main() -> None:
    try:
        app()
    except (ShardlineError, OSError) as error:
        err.print(f"Error: {error}", style="red")
        if "--json" in sys.argv:
            print_json({"error": str(error)})
        sys.exit(getattr(error, "exit_status", 1))
