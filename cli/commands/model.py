"""The commands that choose a model, or work with a finished one."""

from typing import Annotated

import typer

import shardline
from shardline.arguments import DEFAULT_ROOT, MAX_PORT, ExportFormat, Quantization
from shardline.cli.commands.predict import predict
from shardline.cli.common import Assignments, Config, Data, Json, Preset, Root, finish, parsed

ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's folder, or ROOT/serving/NAME for the newest.")
]


def serve(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="ROOT/serving/NAME to follow its versions, or any one model.")
    ],
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines connect.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=MAX_PORT, help="0 takes any free port.")] = 8501,
    name: Annotated[str | None, typer.Option(help="The model's name in /v1/models/NAME. By default NAME.")] = None,
    max_mb: Annotated[int, typer.Option(min=1, help="The largest body of a request, in MB.")] = 32,
    max_megapixels: Annotated[int, typer.Option(min=1, help="The most pixels in a request, in millions.")] = 64,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A site whose pages may call it, as https://example.com, or * for all."),
    ] = None,
    capture: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep unfamiliar and uncertain images there, for `suggest`.")
    ] = None,
    capture_mb: Annotated[int, typer.Option(min=1, help="Past this many MB of them, the oldest are deleted.")] = 1000,
) -> None:
    """Serve a model over HTTP, with TensorFlow Serving's REST routes and a page to try it on."""
    shardline.serve(
        model,
        host=host,
        port=port,
        name=name,
        max_mb=max_mb,
        max_megapixels=max_megapixels,
        allow_origin=allow_origin,
        capture=capture,
        capture_mb=capture_mb,
    )


def evaluate(
    model: ModelPath,
    data: Data,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Another model, to compare with on the same images.")
    ] = None,
    report: Annotated[str, typer.Option(metavar="FILE", help="Where to write the report.")] = "report.html",
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data: on its eval and test splits, or on all of it if it has neither.

    Images that either model trained on are left out.
    """
    result = shardline.evaluate(
        model, data, against=against, report=report, config=config, settings=parsed(assignments)
    )
    finish(result, as_json)


def export(
    model: ModelPath,
    format: Annotated[ExportFormat | None, typer.Option(help="By default what --out ends in, or else tflite.")] = None,
    quantize: Annotated[Quantization | None, typer.Option(help="By default float32.")] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="By default model[-TYPE].onnx, .xml or .tflite.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="Data to calibrate and score on, for a model outside its root.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a model to ONNX, OpenVINO or TFLite, and compare it with the SavedModel."""
    finish(shardline.export(model, format=format, quantize=quantize, out=out, data=data, isolated=False), as_json)


def profile(
    data: Data,
    root: Root = DEFAULT_ROOT,
    name: Annotated[str | None, typer.Option(help="As for `run`, which then reuses the records.")] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Measure reading, decoding, augmenting and the training step on this machine."""
    settings = parsed(assignments)
    result = shardline.profile(
        data, root=root, name=name, preset=preset, config=config, settings=settings, isolated=False
    )
    finish(result, as_json)


def models(as_json: Json = False) -> None:
    """List the models that model.name can choose."""
    finish(shardline.list_models(), as_json)


def import_config(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An Object Detection API pipeline.config.")],
    as_json: Json = False,
) -> None:
    """Print the Shardline settings for an Object Detection API config."""
    finish(shardline.import_config(file), as_json)


COMMANDS = (predict, serve, evaluate, export, profile, models, import_config)
