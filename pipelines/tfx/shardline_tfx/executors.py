"""Each runs its stage, and describes the stage's folder in the terms that TFX's own components read."""

import json
import os
import secrets
from datetime import datetime, timezone
from typing import Any

from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.io import fileio
from tfx.types import Artifact, artifact_utils

from shardline_tfx.errors import InputError
from shardline_tfx.run import Run

RUN_PROPERTY = "shardline_run"
STAGE_PROPERTY = "shardline_stage"
SPLITS = ("train", "eval", "test")

Artifacts = dict[str, list[Artifact]]


class ExampleGenExecutor(BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        run = Run(
            id=f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S}-tfx-{secrets.token_hex(4)}",
            data=exec_properties["data"],
            root=exec_properties["root"],
            name=exec_properties.get("name", ""),
            settings=json.loads(exec_properties["settings"]),
            shardline=json.loads(exec_properties["shardline"]),
        )
        _produce(run, "example_gen", output_dict)


class TransformExecutor(BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        run = _run_of(input_dict, "examples", "example_gen")
        folder = _produce(run, "transform", output_dict)
        [records] = output_dict["transformed_examples"]
        splits = [split for split in SPLITS if fileio.exists(os.path.join(folder, f"Split-{split}"))]
        # `file_format` stays unset. Its only value for TFRecords says gzip, but the readers go by the file's ending.
        records.split_names = artifact_utils.encode_split_names(splits)
        records.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")


class TrainerExecutor(BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        run = _run_of(input_dict, "examples", "transform")
        _produce(run, "trainer", output_dict)


class EvaluatorExecutor(BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        run = _run_of(input_dict, "model", "trainer")
        folder = _produce(run, "evaluator", output_dict)
        [model] = input_dict["model"]
        [blessing] = output_dict["blessing"]
        blessed = fileio.exists(os.path.join(folder, "BLESSED"))
        blessing.set_int_custom_property("blessed", int(blessed))
        blessing.set_string_custom_property("current_model", model.uri)
        blessing.set_int_custom_property("current_model_id", model.id)


class PusherExecutor(BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        run = _run_of(input_dict, "model_blessing", "evaluator")
        if _run_of(input_dict, "model", "evaluator", "trainer") != run:
            fix = "Give Pusher the model and the blessing of one Evaluator."
            raise InputError(f"{input_dict['model'][0].uri}: the blessing is that of another model. {fix}")
        folder = _produce(run, "pusher", output_dict)
        [blessing] = input_dict["model_blessing"]
        [pushed] = output_dict["pushed_model"]
        blessed = bool(blessing.get_int_custom_property("blessed"))
        # The stage has the last word, as another run may have published a better model since the blessing.
        published = blessed and fileio.exists(f"{folder}/saved_model.pb")
        pushed.set_int_custom_property("pushed", int(published))
        if published:
            pushed.set_string_custom_property("pushed_destination", folder)
            pushed.set_string_custom_property("pushed_version", os.path.basename(folder))
        else:
            pushed.uri = blessing.uri  # the stage's answer may be where an earlier model is served


def _run_of(inputs: Artifacts, key: str, *stages: str) -> Run:
    """The run behind an input, which one of `stages` must have made."""
    artifact = artifact_utils.get_single_instance(inputs[key])
    if artifact.get_string_custom_property(STAGE_PROPERTY) not in stages:
        component = f"shardline_tfx.{stages[0].title().replace('_', '')}"
        raise InputError(f"{artifact.uri}: {component} did not make this. Connect `{key}` to that component's output.")
    return Run.from_json(artifact.get_string_custom_property(RUN_PROPERTY))


def _produce(run: Run, stage: str, outputs: Artifacts) -> str:
    """Run a stage, and point each output artifact at its folder, which is returned."""
    folder = run.stage(stage)
    for [artifact] in outputs.values():
        artifact.uri = folder
        artifact.set_string_custom_property(RUN_PROPERTY, run.to_json())
        artifact.set_string_custom_property(STAGE_PROPERTY, stage)
    return folder
