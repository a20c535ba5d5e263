"""The commands that work with a finished model. Each imports what it needs, so that the others start fast."""

from typing import Annotated

import typer

from shardline.cli.commands import catalog as catalog_commands
from shardline.cli.commands.export import export
from shardline.cli.commands.predict import predict
from shardline.cli.commands.profile import profile
from shardline.cli.commands.serve import serve
from shardline.cli.common import (
    Assignments,
    Config,
    Data,
    Json,
    ModelPath,
    print_json,
    progress_bar,
    settings_from,
)
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.text.display import counted


def evaluate(
    model: ModelPath,
    data: Data,
    report: Annotated[str, typer.Option(metavar="FILE", help="Where to write the report.")] = "report.html",
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data: on its eval and test splits, or on all of it if it has neither.

    Images that the model trained on are left out.
    """
    from shardline.cli.commands.classic import output_file
    from shardline.cli.summary import nearby, print_advice, print_row, print_scores
    from shardline.evaluation.score_warnings import score_warnings
    from shardline.models.card import find_saved_model, read_card
    from shardline.models.lineage import trained_on
    from shardline.tasks import TASKS
    from shardline.tools.model.evaluate import read_unseen, splits_to_score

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
        dataset = read_unseen(location, settings.data, card, trained_on(folder), progress)
        # TensorFlow takes seconds to import, so bad data is refused first.
        from shardline.evaluation.advice import advise
        from shardline.evaluation.assessment import all_examples, assess
        from shardline.evaluation.predicting import predict_without_keeping
        from shardline.evaluation.report.page import write_report
        from shardline.inference.runtimes.tensorflow import SavedModelRuntime

        splits = splits_to_score(dataset)
        predictions = predict_without_keeping(SavedModelRuntime(folder), all_examples(splits), progress)
        assessment = assess(task, dataset.labels, splits, predictions, card.thresholds)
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
    for warning in score_warnings(summary.findings):
        print_row("Warning", warning, "yellow")
    if summary.findings:
        print_row("Findings", f"{len(summary.findings)} (see the report)")
    print_scores(assessment.metrics, assessment.intervals, task.metric, {})
    print_row("Report", nearby(report))
    print_advice(advice)


def register(app: typer.Typer) -> None:
    for command in (predict, serve, evaluate, export, profile, catalog_commands.models, catalog_commands.import_config):
        app.command()(command)
