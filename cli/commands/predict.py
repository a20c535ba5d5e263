"""The `predict` command. It imports what it needs, so that the others start fast."""

from typing import Annotated

import typer

from shardline.core.errors import InputError


def predict(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's folder, ROOT/serving/NAME, or an exported file.")
    ],
    images: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Images, videos, their folders, RTSP or HTTP addresses, or a camera's index."
        ),
    ],
    draw: Annotated[str | None, typer.Option(metavar="DIR", help="Write the inputs with the answers drawn.")] = None,
    crops: Annotated[str | None, typer.Option(metavar="DIR", help="Write what is inside each box, by class.")] = None,
    csv: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a new table with a row for each answer.")
    ] = None,
    prelabel: Annotated[str | None, typer.Option(metavar="DIR", help="Write labels for unlabelled images.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Their format: voc, coco, yolo, csv or folders.")
    ] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the model's thresholds.")] = None,
    track: Annotated[bool, typer.Option("--track", help="Follow the objects in a video, and count them.")] = False,
    line: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Track, and count the crossings of this line, in pixels.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object or, for video, JSON lines.")] = False,
) -> None:
    """Run a model on images, videos, a stream or a camera."""
    from shardline.cli.prediction_output import run_job
    from shardline.tools.model.predict.job import PredictJob

    job = PredictJob(
        model,
        images,
        draw=draw,
        crops=crops,
        csv=csv,
        prelabel=prelabel,
        to=to,
        min_score=min_score,
        track=track,
        line=line,
    )
    if not run_job(job, as_json):
        raise typer.Exit(InputError.exit_status)
