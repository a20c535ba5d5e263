"""The commands that work with a finished model. Each imports what it needs, so that the others start fast."""

from collections import Counter
from typing import Annotated, Literal

import typer

from shardline.cli.commands import catalog as catalog_commands
from shardline.cli.commands.profile import profile
from shardline.cli.common import Assignments, Config, Data, Json, err, out, print_json, progress_bar, settings_from
from shardline.core import storage
from shardline.core.errors import InputError, bad_input
from shardline.core.text.strings import counted, printable
from shardline.core.text.wording import figure

ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's folder, or ROOT/serving/NAME for the newest.")
]


def predict(
    model: ModelPath,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Picture files or folders.")],
    draw: Annotated[str | None, typer.Option(metavar="DIR", help="Write the pictures with the answers drawn.")] = None,
    xml: Annotated[str | None, typer.Option(metavar="DIR", help="Write LabelImg XML for unlabelled pictures.")] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the model's thresholds.")] = None,
    as_json: Json = False,
) -> None:
    """Run a model on pictures."""
    from shardline.tools.model import predict as predicting
    from shardline.vision.models.card import find_saved_model, read_card

    folder = find_saved_model(model)
    card, draw, xml = read_card(folder), draw and storage.absolute(draw), xml and storage.absolute(xml)
    if xml and card.spec.task != "detection":
        raise bad_input(model, "a classifier has no boxes to write", "Leave out --xml.")
    if xml and storage.is_remote(xml):
        raise bad_input(xml, "LabelImg works on local files", "Give --xml a local folder.")
    pictures = predicting.find_pictures(images, exclude=[draw] if draw else [])
    drawings = predicting.drawing_paths(pictures, draw) if draw else {}
    for target in filter(None, (draw, xml)):
        storage.require_writable(target, "Choose another.")
    written = Counter[bool]()
    with progress_bar("predict") as progress:
        for picture, encoded in predicting.answer(folder, card, pictures, min_score, progress):
            if draw:
                predicting.write_drawing(picture, encoded, drawings[picture.file])
            if xml and picture.answers:  # an empty annotation would pass for a checked negative
                written[predicting.write_prelabels(picture, xml)] += 1

    good, bad = [p for p in pictures if not p.fault], [p for p in pictures if p.fault]
    if as_json:
        rows = [{"file": p.file, "height": p.size[0], "width": p.size[1], "predictions": p.answers} for p in good]
        print_json(
            {"task": card.spec.task, "images": rows, "skipped": [{"file": p.file, "message": p.fault} for p in bad]}
        )
    else:
        for picture in good:
            out.print(printable(f"{picture.file}: {_in_brief(picture.answers)}"))
    if draw and good:
        err.print(f"Drew {counted(len(good), 'picture')} in {printable(draw)}")
    if xml:
        err.print(
            f"Wrote {counted(written[True], 'pre-label file')} in {printable(xml)}; {written[False]} had labels already"
        )
    for picture in bad:
        err.print(printable(f"Error: {picture.file}: {picture.fault}. Replace it or leave it out."), style="red")
    if bad:
        raise typer.Exit(InputError.exit_status)


def _in_brief(answers: list[dict]) -> str:
    best = {answer["label"]: answer["score"] for answer in reversed(answers)}
    counts = Counter(answer["label"] for answer in answers)
    parts = [
        f"{label} {best[label]:.2f}" if n == 1 else f"{n} × {label} (best {best[label]:.2f})"
        for label, n in counts.items()
    ]
    return ", ".join(parts) or "nothing found"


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
    from shardline.cli.summary import nearby, print_row, print_scores
    from shardline.tools.model.evaluate import read_for_model, splits_to_score
    from shardline.vision.models.card import find_saved_model, read_card
    from shardline.vision.tasks import TASKS

    folder, settings, report = (
        find_saved_model(model),
        settings_from(config, assignments),
        output_file(report, "--report"),
    )
    if not report.lower().endswith((".html", ".htm")):
        raise bad_input(report, "the report is a web page", "Give --report a name that ends in .html.")
    card, location = read_card(folder), storage.absolute(data)
    with progress_bar("evaluate") as progress:
        dataset = read_for_model(location, settings.data, card.spec, progress)
        from shardline.evaluation.assessment import assess
        from shardline.evaluation.report.page import write_report

        task, splits = TASKS[dataset.task], splits_to_score(dataset)
        assessment = assess(folder, task, dataset.labels, splits, progress, card.thresholds)
        summary = dataset.summary().model_copy(update={"splits": {name: len(splits[name]) for name in splits}})
        write_report(report, location.rpartition("/")[2], assessment, summary, card)
    if as_json:
        print_json(
            summary.model_dump() | {"metrics": assessment.metrics, "per_class": assessment.per_class, "report": report}
        )
        return
    print_row("Scored", ", ".join(f"{counted(count, 'image')} ({name})" for name, count in summary.splits.items()))
    if summary.findings:
        print_row("Findings", f"{len(summary.findings)} (see the report)")
    print_scores(assessment.metrics, task.metric, {})
    print_row("Report", nearby(report))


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
    from shardline.tools.model import export as exporting
    from shardline.vision.models.card import find_saved_model, locate_model, read_card
    from shardline.vision.tasks import TASKS

    folder = find_saved_model(model)
    card, target = (
        read_card(folder),
        output_file(target or f"model{'-' + quantize if quantize else ''}.{kind}", "--out"),
    )
    with progress_bar("export") as progress:
        if data:
            samples = exporting.samples_from_data(storage.absolute(data), card, progress)
        else:
            samples = exporting.samples_from_root(locate_model(model), card)
        results = exporting.export_tflite(folder, card, target, quantize, samples, progress)
    metric = TASKS[card.spec.task].metric
    if as_json:
        print_json({"metric": metric, "quantize": quantize} | {key: row.model_dump() for key, row in results.items()})
        return
    out.print(
        f"{'':<16}{metric:>9}{'size':>11}{'latency':>11}   on {len(samples.held_out)} held-out images", style="bold"
    )
    for title, row in zip(("SavedModel", f"TFLite {quantize or 'float32'}"), results.values(), strict=True):
        out.print(f"{title:<16}{figure(row.score):>9}{row.bytes / 1e6:>8.1f} MB{row.latency_ms:>8.1f} ms")
    out.print(printable(f"Wrote {nearby(target)}; its labels and thresholds are in {nearby(target)}.json"))


def register(app: typer.Typer) -> None:
    for command in (predict, evaluate, export, profile, catalog_commands.models, catalog_commands.import_config):
        app.command()(command)
