"""Running a finished model on files, as the `predict` command does."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from shardline.arguments import LabelFormat, Location, ModelLike
from shardline.core.console import progress_bar

if TYPE_CHECKING:
    from shardline.tools.model.predict.predictions import Predictions


def predict(
    model: ModelLike,
    inputs: Location | int | Sequence[Location | int],
    *,
    draw: Location | None = None,
    crops: Location | None = None,
    csv: Location | None = None,
    prelabel: Location | None = None,
    to: LabelFormat | None = None,
    min_score: float | None = None,
    track: bool = False,
    line: Sequence[float] | None = None,
) -> "Predictions":
    """Run a model on images, videos, their folders, or a stream's address or camera's index, until Ctrl-C.

    An input that cannot be read raises nothing, and is listed in `skipped`.

    >>> shardline.predict(result, "new-photos", draw="drawn").results[0].labels
    """
    from shardline.inference.result import Result
    from shardline.inference.unreadable import UnreadableInput
    from shardline.tools.model.predict.job import PredictJob

    listed = [inputs] if isinstance(inputs, str | os.PathLike | int) else inputs
    locations = [str(one) if isinstance(one, int) else os.fspath(one) for one in listed]
    job = PredictJob(
        model,
        locations,
        draw=draw,
        crops=crops,
        csv=csv,
        prelabel=prelabel,
        to=to,
        min_score=min_score,
        track=track,
        line=line,
    )

    def keep(frame: Result) -> None:
        done.results.append(replace(frame, _image=video.path))  # the pixels of all frames would not fit in memory

    with job, progress_bar("predict") as progress:
        done = job.run_images(progress)
        for video in job.inputs.videos:
            try:
                job.run_video(video, keep, progress)
            except UnreadableInput as error:
                done.skipped.append((video.path, error.cause))
            except KeyboardInterrupt:
                if video.is_file:
                    raise
    done.notes.extend(job.last_notes())
    return done
