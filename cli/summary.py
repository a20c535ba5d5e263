"""The few lines that end a run."""

from shardline import RunResult
from shardline.cli.common import out


def print_summary(result: RunResult, data: list[str], seconds: float) -> None:
    result.model_copy(update={"data": data, "seconds": seconds}).show(out)
