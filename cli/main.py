"""The `shardline` command."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shardline.cli.commands import cluster, data, model, root, run, suggest
from shardline.cli.common import out, print_json
from shardline.core.console import err
from shardline.core.errors import ShardlineError, full_disk_explained, without_credentials
from shardline.core.libraries import not_installed
from shardline.core.process import take_over
from shardline.core.text.display import printable


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Commands import their libraries late. Typer prints a usage error itself, and quotes the argument in it."""
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if not error.name or error.name.startswith("shardline"):
                raise
            raise not_installed(error.name) from error
        except Exception as error:
            if hasattr(error, "format_message") and hasattr(error, "message"):  # its type differs among versions
                error.message = without_credentials(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    help="From a folder of labelled images to a published TensorFlow model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (*run.COMMANDS, *data.COMMANDS, *model.COMMANDS, suggest.suggest, *root.COMMANDS, *cluster.COMMANDS):
    app.command()(command)


def _print_version(requested: bool) -> None:
    if not requested:
        return
    from importlib.metadata import version

    out.print(f"shardline {version('shardline')}")
    raise typer.Exit


@app.callback()
def global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command. Each acts through its callback."""


def _escape_what_the_locale_lacks() -> None:
    """As Python does for standard error. A class name in another script would otherwise end the command."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    """Run a command. An error that Shardline can explain becomes one message and an exit status."""
    atexit.register(gc.freeze)  # spares the last collection, which takes seconds once TensorFlow is loaded
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # damaged metadata beside sound pixels
    _escape_what_the_locale_lacks()
    take_over()
    try:
        with full_disk_explained("this machine", "Free some space, and run the same command again."):
            app()
    except (ShardlineError, OSError) as error:
        message = without_credentials(str(error))
        err.print(f"Error: {printable(message)}", style="red")
        if "--json" in sys.argv:
            print_json({"error": message})
        sys.exit(getattr(error, "exit_status", 1))
