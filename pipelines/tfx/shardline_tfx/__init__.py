"""Shardline's five stages as TFX components. These names are the whole interface."""

from shardline_tfx.components import Evaluator, ExampleGen, Pusher, Trainer, Transform
from shardline_tfx.container import Container
from shardline_tfx.errors import InputError, ShardlineError

__all__ = ["Container", "Evaluator", "ExampleGen", "InputError", "Pusher", "ShardlineError", "Trainer", "Transform"]
