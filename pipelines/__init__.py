"""The pipeline, and the ways to run it. The four names here are the same objects as those of `shardline` itself."""

from typing import TYPE_CHECKING, Any

from shardline.core.errors import InputError, ShardlineError

if TYPE_CHECKING:
    from shardline.pipelines.local.runner import run
    from shardline.pipelines.result import RunResult

__all__ = ["InputError", "RunResult", "ShardlineError", "run"]


def __getattr__(name: str) -> Any:
    """These two are imported on first use: the process that drives KFP lives in this package, and needs neither."""
    if name == "run":
        from shardline.pipelines.local.runner import run

        return run
    if name == "RunResult":
        from shardline.pipelines.result import RunResult

        return RunResult
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
