"""The one pipeline, and the ways to run it. These four names are Shardline's whole Python interface."""

import importlib
from typing import TYPE_CHECKING, Any

from shardline.core.errors import InputError, ShardlineError

if TYPE_CHECKING:
    from shardline.pipelines.local.runner import run
    from shardline.pipelines.result import RunResult

__all__ = ["InputError", "RunResult", "ShardlineError", "run"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, since the process that drives KFP lives in this package and needs neither."""
    if module := {"run": "local.runner", "RunResult": "result"}.get(name):
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
