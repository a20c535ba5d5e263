"""Choosing a model and its settings, and scoring, exporting and serving a finished one."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import BaseModel
from rich.console import Console

from shardline import isolation
from shardline.arguments import (
    MAX_PORT,
    ExportFormat,
    Location,
    ModelLike,
    Overrides,
    Quantization,
    model_location,
    output_file,
    output_page,
    require_between,
    require_choice,
)
from shardline.core import storage
from shardline.core.console import Shown, err, progress_bar
from shardline.core.errors import bad_input
from shardline.core.libraries import require
from shardline.core.settings.loading import load_settings
from shardline.core.text.display import printable

if TYPE_CHECKING:
    from shardline.tools.data.import_config import ImportResult
    from shardline.tools.model.evaluate import EvaluateResult
    from shardline.tools.model.export import ExportResult


class ListedModel(BaseModel):
    task: str
    name: str
    masks: bool  # whether it also serves `data.task=segmentation`. Every classifier also serves `multilabel`
    million_parameters: float
    weights: str
    tested: bool  # whether Shardline's tests train it from those weights


class ModelList(Shown):
    """The `models` that `model.name` can choose."""

    models: list[ListedModel]

    def show(self, out: Console) -> None:
        width = max(len(model.name) for model in self.models)
        out.print(f"{'task':<16}{'model.name':<{width}} {'parameters':>10}  pretrained weights from", style="bold")
        for model in self.models:
            host = urlsplit(model.weights).netloc
            source = f"Keras Applications ({host})" if host else f"Hugging Face Hub ({model.weights})"
            mark = "" if model.tested else ": untested"
            out.print(f"{model.task:<16}{model.name:<{width}} {model.million_parameters:>8} M  {source}{mark}")
        out.print(f"For segmentation: {', '.join(model.name for model in self.models if model.masks)}")


def list_models() -> ModelList:
    """What `shardline models` lists.

    >>> [model.name for model in shardline.list_models().models]
    """
    from shardline.models.backbones import BACKBONES
    from shardline.models.catalog import MODELS
    from shardline.models.weights.source import is_address

    models = [
        ListedModel(
            task=task,
            name=name,
            masks=model.has_masks,
            million_parameters=model.million_parameters,
            weights=BACKBONES[model.backbone].weights,
            tested=not is_address(BACKBONES[model.backbone].weights),  # tests reach only the Hub
        )
        for task, entries in MODELS.items()
        for name, model in entries.items()
    ]
    return ModelList(models=models)


def import_config(file: Location) -> "ImportResult":
    """The Shardline settings for an Object Detection API config.

    >>> shardline.run("photos", settings=shardline.import_config("pipeline.config").settings)
    """
    from shardline.tools.data import import_config as importing

    return importing.import_config(os.fspath(file))


def evaluate(
    model: ModelLike,
    data: Location,
    *,
    against: "ModelLike | None" = None,
    report: Location = "report.html",
    config: Location | None = None,
    settings: Overrides | None = None,
) -> "EvaluateResult":
    """Score a model on labelled data, leaving out the images that it trained on.

    `against` is another model to compare it with, on the images that neither trained on.

    >>> shardline.evaluate(result, "other-photos").metrics
    >>> shardline.evaluate(result, "other-photos", against="shardline-runs/serving/photos/1").paired
    """
    from shardline.models.card import find_saved_model
    from shardline.tools.model.evaluate import evaluate_model

    folder = find_saved_model(model_location(model))
    other = None if against is None else find_saved_model(model_location(against))
    loaded = load_settings(config, settings)
    page = output_page(report, "--report")
    with progress_bar("evaluate") as progress:
        return evaluate_model(folder, storage.absolute(data), loaded.data, page, progress, other)


def export(
    model: ModelLike,
    *,
    format: ExportFormat | None = None,
    quantize: Quantization | None = None,
    out: Location | None = None,
    data: Location | None = None,
    isolated: bool = True,
) -> "ExportResult":
    """Export a model to ONNX, OpenVINO or TFLite, and compare it with the SavedModel.

    >>> shardline.export(result, format="onnx", out="model.onnx").exported.latency_ms
    """
    require("tensorflow")
    from shardline.tools.model.export import FORMATS, export_model

    require_choice("--format", format, ExportFormat)
    require_choice("--quantize", quantize, Quantization)
    suffix = os.path.splitext(storage.absolute(out))[1].lower() if out else ""
    name: str = format or next((name for name, entry in FORMATS.items() if entry.suffix == suffix), "tflite")
    chosen = FORMATS[name]
    require(*chosen.libraries)
    file = output_file(out or (f"model-{quantize}" if quantize else "model") + chosen.suffix, "--out")
    if out and name != "tflite" and suffix != chosen.suffix:  # a TFLite file may have any name
        cause = f"an {chosen.title} file is recognised by its name"
        raise bad_input(file, cause, f"Give --out a name that ends in {chosen.suffix}.")
    work = partial(export_model, model_location(model), name, quantize, file, storage.absolute(data) if data else None)
    with progress_bar("export") as progress:
        return isolation.call(work, progress, isolated)


def serve(
    model: ModelLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8501,
    name: str | None = None,
    max_mb: int = 32,
    max_megapixels: int = 64,
    allow_origin: str | Sequence[str] | None = None,
    capture: Location | None = None,
    capture_mb: int = 1000,
) -> None:
    """Serve a model over HTTP until Ctrl-C. The pages of each `allow_origin` may call it from a browser.

    The folder `capture` gets the newest unfamiliar and uncertain images, up to `capture_mb`, for `suggest`.

    >>> shardline.serve("shardline-runs/serving/photos", port=8080)
    """
    from shardline.tools.model.server.limits import Limits
    from shardline.tools.model.server.running import run_server

    require_between("--port", port, 0, MAX_PORT)
    require_between("--max-mb", max_mb, 1)
    require_between("--max-megapixels", max_megapixels, 1)
    require_between("--capture-mb", capture_mb, 1)
    limits = Limits(body_bytes=max_mb * 1_000_000, pixels=max_megapixels * 1_000_000)
    origins = [allow_origin] if isinstance(allow_origin, str) else allow_origin or []
    folder = os.fspath(capture) if capture else None
    run_server(
        model_location(model),
        name,
        host,
        port,
        limits,
        origins,
        folder,
        capture_mb * 1_000_000,
        note=lambda line: err.print(printable(line)),
    )
