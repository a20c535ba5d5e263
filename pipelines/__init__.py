"""The pipeline, and the ways to run it. The four names here are the same objects as those of `shardline` itself."""

import importlib
from typing import TYPE_CHECKING, Any

from shardline.core.errors import InputError, ShardlineError

if TYPE_CHECKING:
    from shardline.pipelines.local.runner import run
    from shardline.pipelines.result import RunResult

__all__ = ["InputError", "RunResult", "ShardlineError", "run"]

# Imported on first use: the process that drives KFP lives in this package, and needs neither.
_LAZY_MODULES = {
    "RunResult": "shardline.pipelines.result",
    "run": "shardline.pipelines.local.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_MODULES[name]), name)
