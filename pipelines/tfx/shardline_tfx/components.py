"""The five components: their inputs, outputs and parameters."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.dsl.placeholder import placeholder
from tfx.orchestration.portable.outputs_utils import RESOLVED_AT_RUNTIME
from tfx.types import Artifact, BaseChannel, Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation, PushedModel

from shardline_tfx import executors
from shardline_tfx.container import Container
from shardline_tfx.errors import InputError
from shardline_tfx.locations import Location, absolute


def _spec(inputs: dict[str, type[Artifact]], outputs: dict[str, type[Artifact]], **parameters: Any) -> type:
    class Spec(ComponentSpec):
        INPUTS = {key: ChannelParameter(type=kind) for key, kind in inputs.items()}  # noqa: RUF012
        OUTPUTS = {key: ChannelParameter(type=kind) for key, kind in outputs.items()}  # noqa: RUF012
        PARAMETERS = parameters

    return Spec


class _Stage(BaseComponent):
    def __init__(self, **arguments: Any) -> None:
        outputs = {key: Channel(type=output.type) for key, output in self.SPEC_CLASS.OUTPUTS.items()}
        super().__init__(self.SPEC_CLASS(**arguments, **outputs))
        self.with_id(f"Shardline{type(self).__name__}")  # TFX's own components have the same class names
        # The artifacts stay in Shardline's root: TFX neither copies nor deletes them.
        for channel in self.outputs.values():
            channel.set_external([RESOLVED_AT_RUNTIME])


class ExampleGen(_Stage):
    """Reads, checks and splits labelled images. Its arguments hold for all five stages.

    `data`, `root`, `name` and `settings` are those of `shardline run`. `shardline` is the executable, or a Container.
    The output `examples` lists the images; the records are Transform's.
    """

    SPEC_CLASS = _spec(
        inputs={},
        outputs={"examples": Examples},
        name=ExecutionParameter(str, optional=True),
        data=ExecutionParameter(str),
        root=ExecutionParameter(str),
        settings=ExecutionParameter(str),
        shardline=ExecutionParameter(str),
        pipeline_run_id=ExecutionParameter(str),
    )
    EXECUTOR_SPEC = ExecutorClassSpec(executors.ExampleGenExecutor)

    def __init__(
        self,
        *,
        data: Location,
        root: Location,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        shardline: Location | Container = "shardline",
    ) -> None:
        super().__init__(
            data=absolute(data),
            root=absolute(root),
            name=name,
            settings=json.dumps(dict(settings or {}), default=_path_as_text),
            shardline=json.dumps(_program(shardline), default=_path_as_text),
            # This differs in each run and so defeats TFX's cache, which compares addresses and would miss new images.
            pipeline_run_id=placeholder.execution_invocation().pipeline_run_id,
        )


class Transform(_Stage):
    """Resizes and shuffles the images into the TFRecords of `transformed_examples`."""

    SPEC_CLASS = _spec(inputs={"examples": Examples}, outputs={"transformed_examples": Examples})
    EXECUTOR_SPEC = ExecutorClassSpec(executors.TransformExecutor)

    def __init__(self, *, examples: BaseChannel) -> None:
        super().__init__(examples=examples)


class Trainer(_Stage):
    """Trains `model` on Transform's records."""

    SPEC_CLASS = _spec(inputs={"examples": Examples}, outputs={"model": Model})
    EXECUTOR_SPEC = ExecutorClassSpec(executors.TrainerExecutor)

    def __init__(self, *, examples: BaseChannel) -> None:
        super().__init__(examples=examples)


class Evaluator(_Stage):
    """Scores the Trainer's model. Gives `evaluation`, `blessing`, and `evaluated_model`, which has thresholds."""

    SPEC_CLASS = _spec(
        inputs={"model": Model},
        outputs={"evaluation": ModelEvaluation, "blessing": ModelBlessing, "evaluated_model": Model},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(executors.EvaluatorExecutor)

    def __init__(self, *, model: BaseChannel) -> None:
        super().__init__(model=model)


class Pusher(_Stage):
    """Publishes a blessed model as the next version in `<root>/serving/<name>`, and records it in `pushed_model`."""

    SPEC_CLASS = _spec(inputs={"model": Model, "model_blessing": ModelBlessing}, outputs={"pushed_model": PushedModel})
    EXECUTOR_SPEC = ExecutorClassSpec(executors.PusherExecutor)

    def __init__(self, *, model: BaseChannel, model_blessing: BaseChannel) -> None:
        super().__init__(model=model, model_blessing=model_blessing)


def _program(shardline: Location | Container) -> str | dict[str, Any]:
    if isinstance(shardline, Container):
        return asdict(shardline)
    program = os.fspath(shardline)
    if os.sep in program:
        return absolute(program)
    return program  # a bare name, to be found on PATH


def _path_as_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return absolute(value)
    raise InputError(f"{value!r}: this cannot be a setting. Use text, numbers, booleans, paths or lists of them.")
