"""Shardline's Python interface: `run` and `load`, their results and their errors. Each is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardline.core.errors import InputError, ShardlineError
    from shardline.inference.model import Model, load
    from shardline.inference.result import Result
    from shardline.pipelines.local.runner import run
    from shardline.pipelines.result import RunResult

__all__ = ["InputError", "Model", "Result", "RunResult", "ShardlineError", "load", "run"]

_MODULES = {
    "InputError": "shardline.core.errors",
    "Model": "shardline.inference.model",
    "Result": "shardline.inference.result",
    "RunResult": "shardline.pipelines.result",
    "ShardlineError": "shardline.core.errors",
    "load": "shardline.inference.model",
    "run": "shardline.pipelines.local.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
