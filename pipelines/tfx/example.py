"""Shardline's stages beside TFX's own StatisticsGen, SchemaGen and Pusher.

python example.py DATA FOLDER --shardline PATH/TO/bin/shardline
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx import v1 as tfx

import shardline_tfx


def create_pipeline(
    data: str | Path,
    folder: Path,
    shardline: str | Path | shardline_tfx.Container,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> tfx.dsl.Pipeline:
    example_gen = shardline_tfx.ExampleGen(
        data=data, root=folder / "shardline-runs", name=name, settings=settings, shardline=shardline
    )
    transform = shardline_tfx.Transform(examples=example_gen.outputs["examples"])
    records = transform.outputs["transformed_examples"]
    trainer = shardline_tfx.Trainer(examples=records)
    evaluator = shardline_tfx.Evaluator(model=trainer.outputs["model"])
    model = evaluator.outputs["evaluated_model"]
    blessing = evaluator.outputs["blessing"]
    pusher = shardline_tfx.Pusher(model=model, model_blessing=blessing)

    statistics_gen = tfx.components.StatisticsGen(examples=records)
    schema_gen = tfx.components.SchemaGen(statistics=statistics_gen.outputs["statistics"])
    destination = tfx.proto.PushDestination.Filesystem(base_directory=str(folder / "pushed"))
    tfx_pusher = tfx.components.Pusher(
        model=model, model_blessing=blessing, push_destination=tfx.proto.PushDestination(filesystem=destination)
    )
    return tfx.dsl.Pipeline(
        pipeline_name="shardline",
        pipeline_root=str(folder / "tfx"),
        components=[example_gen, transform, trainer, evaluator, pusher, statistics_gen, schema_gen, tfx_pusher],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(folder / "metadata.sqlite")
        ),
        beam_pipeline_args=["--runner=FnApiRunner"],  # Beam's default runner would first download a program
        enable_cache=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Train, evaluate and publish a model under TFX's LocalDagRunner.")
    parser.add_argument("data", help="a folder or .zip of labelled images")
    parser.add_argument("folder", type=Path, help="where artifacts, metadata and models go")
    parser.add_argument("--shardline", default="shardline", help="Shardline's executable")
    arguments = parser.parse_args()
    del sys.argv[1:]  # TFX would hand them on to Beam
    pipeline = create_pipeline(arguments.data, arguments.folder.absolute(), arguments.shardline)
    try:
        tfx.orchestration.LocalDagRunner().run(pipeline)
    except shardline_tfx.ShardlineError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
