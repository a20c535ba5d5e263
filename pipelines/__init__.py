"""The one pipeline, and the ways to run it. These four names are Shardline's whole Python interface."""

from shardline.core.errors import InputError, ShardlineError
from shardline.pipelines.local import run
from shardline.pipelines.result import RunResult

__all__ = ["InputError", "RunResult", "ShardlineError", "run"]
