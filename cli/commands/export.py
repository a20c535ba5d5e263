"""The `export` command."""

import os
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shardline.cli.common import Json, ModelPath, out, print_json, progress_bar
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, figure, printable

if TYPE_CHECKING:
    from shardline.tools.model.export import Measured

DEFAULT_FORMAT = "tflite"
TITLE_WIDTH = 17


def export(
    model: ModelPath,
    kind: Annotated[
        Literal["onnx", "openvino", "tflite"] | None,
        typer.Option("--format", help=f"By default what --out ends in, or else {DEFAULT_FORMAT}."),
    ] = None,
    quantize: Annotated[Literal["float16", "int8"] | None, typer.Option(help="By default float32.")] = None,
    target: Annotated[
        str | None, typer.Option("--out", metavar="FILE", help="By default model[-TYPE].onnx, .xml or .tflite.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="Data to calibrate and score on, for a model outside its root.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a model to ONNX, OpenVINO or TFLite, and compare it with the SavedModel."""
    from shardline.cli.commands.classic import output_file
    from shardline.inference.runtimes.extras import require_extra
    from shardline.models.card import find_saved_model, locate_model, read_card
    from shardline.tasks import TASKS
    from shardline.tools.model.export import FORMATS, samples_from_data, samples_from_root

    format_name = kind or _format_of(target or "") or DEFAULT_FORMAT
    chosen = FORMATS[format_name]
    if chosen.extra:
        require_extra(chosen.extra)
    default_stem = f"model-{quantize}" if quantize else "model"
    target = output_file(target or default_stem + chosen.suffix, "--out")
    if format_name != "tflite" and _format_of(target) != format_name:  # a TFLite file may have any name
        cause = f"an {chosen.title} file is recognised by its name"
        raise bad_input(target, cause, f"Give --out a name that ends in {chosen.suffix}.")
    folder = find_saved_model(model)
    card = read_card(folder)

    with progress_bar("export") as progress:
        if data:
            samples = samples_from_data(storage.absolute(data), folder, card, progress)
        else:
            samples = samples_from_root(locate_model(model), card)
        results = chosen.export(folder, card, target, quantize, samples, progress)

    if as_json:
        measurements = {name: measured.model_dump() for name, measured in results.items()}
        scored_on = {"images": len(samples.scored), "held_out": samples.held_out}
        print_json({"metric": TASKS[card.spec.task].metric, "quantize": quantize} | scored_on | measurements)
        return
    metrics = "".join(f"{name:>9}" for name in results["saved_model"].figures)
    images = counted(len(samples.scored), "held-out image" if samples.held_out else "training image")
    heading = f"{'':<{TITLE_WIDTH}}{metrics}{'size':>11}{'latency':>11}   on {images}"
    out.print(heading, style="bold")
    _print_measured("SavedModel", results["saved_model"])
    _print_measured(f"{chosen.title} {quantize or 'float32'}", results[format_name])
    out.print(printable(_what_was_written(format_name, target)))


def _format_of(file: str) -> str | None:
    from shardline.tools.model.export import FORMATS

    names_by_suffix = {entry.suffix: name for name, entry in FORMATS.items()}
    return names_by_suffix.get(os.path.splitext(file)[1].lower())


def _print_measured(title: str, measured: "Measured") -> None:
    scores = "".join(f"{figure(value):>9}" for value in measured.figures.values())
    out.print(f"{title:<{TITLE_WIDTH}}{scores}{measured.bytes / 1e6:>8.1f} MB{measured.latency_ms:>8.1f} ms")


def _what_was_written(format_name: str, target: str) -> str:
    from shardline.cli.summary import nearby
    from shardline.inference.runtimes.openvino import weights_beside

    if format_name == "tflite":
        return f"Wrote {nearby(target)}; its labels and thresholds are in {nearby(target)}.json"
    if format_name == "openvino":
        return f"Wrote {nearby(target)}; its weights are in {nearby(weights_beside(target))}"
    return f"Wrote {nearby(target)}"
