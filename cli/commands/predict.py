"""The `predict` command. It imports what it needs, so that the others start fast."""

from typing import Annotated

import typer

from shardline.core.errors import InputError


def predict(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's folder, ROOT/serving/NAME, or an exported file.")
    ],
    images: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Images, videos, their folders, or a camera's index.")
    ],
    draw: Annotated[str | None, typer.Option(metavar="DIR", help="Write the inputs with the answers drawn.")] = None,
    prelabel: Annotated[str | None, typer.Option(metavar="DIR", help="Write labels for unlabelled images.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Their format: voc, coco, yolo, csv or folders.")
    ] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the model's thresholds.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object or, for video, JSON lines.")] = False,
) -> None:
    """Run a model on images, videos or a camera."""
    from shardline.cli.prediction_output import run_images, run_video
    from shardline.tools.model.predict.job import PredictJob

    job = PredictJob(model, images, draw, prelabel, to, min_score)
    are_whole = [run_images(job, as_json), *(run_video(job, video, as_json) for video in job.inputs.videos)]
    if not all(are_whole):
        raise typer.Exit(InputError.exit_status)
