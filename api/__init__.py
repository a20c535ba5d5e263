"""Shardline's Python interface: `run`, its result and its errors. Each is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardline.core.errors import InputError, ShardlineError
    from shardline.pipelines.local.runner import run
    from shardline.pipelines.result import RunResult

__all__ = ["InputError", "RunResult", "ShardlineError", "run"]

_MODULES = {
    "InputError": "shardline.core.errors",
    "RunResult": "shardline.pipelines.result",
    "ShardlineError": "shardline.core.errors",
    "run": "shardline.pipelines.local.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
