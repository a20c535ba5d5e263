"""The commands that work with a finished model. Each imports what it needs, so that the others start fast."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shardline.cli.commands import catalog as catalog_commands
from shardline.cli.commands.predict import predict
from shardline.cli.commands.profile import profile
from shardline.cli.commands.serve import serve
from shardline.cli.common import (
    Assignments,
    Config,
    Data,
    Json,
    ModelPath,
    out,
    print_json,
    progress_bar,
    settings_from,
)
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, figure, printable

if TYPE_CHECKING:
    from shardline.tools.model.export import Measured


def evaluate(
    model: ModelPath,
    data: Data,
    report: Annotated[str, typer.Option(metavar="FILE", help="Where to write the report.")] = "report.html",
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data: on its eval and test splits, or on all of it if it has neither."""
    from shardline.cli.commands.classic import output_file
    from shardline.cli.summary import nearby, print_advice, print_row, print_scores
    from shardline.tools.model.evaluate import read_for_model, splits_to_score
    from shardline.vision.models.card import find_saved_model, read_card
    from shardline.vision.tasks import TASKS

    folder = find_saved_model(model)
    settings = settings_from(config, assignments)
    report = output_file(report, "--report")
    if not report.lower().endswith((".html", ".htm")):
        raise bad_input(report, "the report is a web page", "Give --report a name that ends in .html.")
    card = read_card(folder)
    task = TASKS[card.spec.task]
    location = storage.absolute(data)
    data_name = location.rpartition("/")[2]

    with progress_bar("evaluate") as progress:
        dataset = read_for_model(location, settings.data, card, progress)
        # TensorFlow takes seconds to import, so bad data is refused first.
        from shardline.evaluation.advice import advise
        from shardline.evaluation.assessment import assess
        from shardline.evaluation.report.page import write_report
        from shardline.vision.serving.runtimes.tensorflow import SavedModelRuntime

        splits = splits_to_score(dataset)
        assessment = assess(SavedModelRuntime(folder), task, dataset.labels, splits, progress, card.thresholds)
        advice = advise(assessment, card.spec)
        split_sizes = {name: len(examples) for name, examples in splits.items()}
        summary = dataset.summary().model_copy(update={"splits": split_sizes})
        write_report(report, data_name, assessment, summary, card, advice)

    if as_json:
        results = {
            "metrics": assessment.metrics,
            "intervals": assessment.intervals,
            "per_class": assessment.per_class,
            "report": report,
            "advice": [piece.model_dump() for piece in advice],
        }
        print_json(summary.model_dump() | results)
        return
    print_row("Scored", ", ".join(f"{counted(count, 'image')} ({name})" for name, count in split_sizes.items()))
    if summary.findings:
        print_row("Findings", f"{len(summary.findings)} (see the report)")
    print_scores(assessment.metrics, assessment.intervals, task.metric, {})
    print_row("Report", nearby(report))
    print_advice(advice)


def export(
    model: ModelPath,
    kind: Annotated[Literal["tflite"], typer.Option("--format", help="The format to write.")] = "tflite",
    quantize: Annotated[Literal["float16", "int8"] | None, typer.Option(help="By default float32.")] = None,
    target: Annotated[str | None, typer.Option("--out", metavar="FILE", help="By default model[-TYPE].tflite.")] = None,
    data: Annotated[
        str | None, typer.Option(help="Data to calibrate and score on, for a model outside its root.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a model for phones and edge devices, and compare it with the SavedModel."""
    from shardline.cli.commands.classic import output_file
    from shardline.cli.summary import nearby
    from shardline.tools.model.export import export_tflite, samples_from_data, samples_from_root
    from shardline.vision.models.card import find_saved_model, locate_model, read_card
    from shardline.vision.tasks import TASKS

    folder = find_saved_model(model)
    card = read_card(folder)
    default_name = f"model-{quantize}.{kind}" if quantize else f"model.{kind}"
    target = output_file(target or default_name, "--out")
    with progress_bar("export") as progress:
        if data:
            samples = samples_from_data(storage.absolute(data), card, progress)
        else:
            samples = samples_from_root(locate_model(model), card)
        results = export_tflite(folder, card, target, quantize, samples, progress)

    metric = TASKS[card.spec.task].metric
    if as_json:
        measurements = {name: measured.model_dump() for name, measured in results.items()}
        print_json({"metric": metric, "quantize": quantize} | measurements)
        return
    metrics = "".join(f"{name:>9}" for name in results["saved_model"].figures)
    heading = f"{'':<16}{metrics}{'size':>11}{'latency':>11}   on {len(samples.held_out)} held-out images"
    out.print(heading, style="bold")
    _print_measured("SavedModel", results["saved_model"])
    _print_measured(f"TFLite {quantize or 'float32'}", results["tflite"])
    out.print(printable(f"Wrote {nearby(target)}; its labels and thresholds are in {nearby(target)}.json"))


def _print_measured(title: str, measured: "Measured") -> None:
    scores = "".join(f"{figure(value):>9}" for value in measured.figures.values())
    out.print(f"{title:<16}{scores}{measured.bytes / 1e6:>8.1f} MB{measured.latency_ms:>8.1f} ms")


def register(app: typer.Typer) -> None:
    for command in (predict, serve, evaluate, export, profile, catalog_commands.models, catalog_commands.import_config):
        app.command()(command)
