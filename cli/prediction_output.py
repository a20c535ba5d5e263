"""What `predict` prints, as its job runs."""

import json
import time
from collections import Counter
from contextlib import nullcontext
from typing import Any

from shardline.cli.common import out, print_json
from shardline.core.console import err, progress_bar
from shardline.core.progress import Progress
from shardline.core.text.display import counted, printable
from shardline.inference.result import Result
from shardline.inference.unreadable import REPLACE, UnreadableInput
from shardline.tasks.review import caption
from shardline.tools.model.predict.inputs import Video
from shardline.tools.model.predict.job import PredictJob
from shardline.tools.model.predict.predictions import skipped_entry


def run_images(job: PredictJob, as_json: bool) -> bool:
    """Returns whether all could be read. Beside a video's, their JSON is a line for each."""
    with progress_bar("predict") if job.inputs.images else nullcontext(Progress()) as progress:
        done = job.run_images(progress)
    if not as_json:
        for result in done.results:
            out.print(printable(f"{result.file}: {_summary(result)}"))
    elif job.inputs.videos:
        printed = done.to_dict()
        for entry in printed["images"] + printed["skipped"]:
            _print_line(entry)
    else:
        print_json(done.to_dict())
    for note in done.notes:
        err.print(printable(note))
    for file, cause in done.skipped:
        err.print(printable(f"Error: {file}: {cause}. {REPLACE}"), style="red")
    return not done.skipped


def run_video(job: PredictJob, video: Video, as_json: bool) -> bool:
    """Returns whether all of it could be read. Text has a line wherever the classes or their counts change."""
    frames = 0
    last_labels = None

    def print_frame(result: Result) -> None:
        nonlocal frames, last_labels
        if as_json:
            _print_line(result.to_dict())
        elif sorted(result.labels) != last_labels:
            out.print(printable(f"{video.path}, frame {result.frame} at {result.seconds:.2f} s: {_summary(result)}"))
        last_labels = sorted(result.labels)
        frames += 1

    if video.camera is not None:
        err.print(f"Reading {video.path} until Ctrl-C")
    started = time.perf_counter()
    try:
        # On a terminal the frames' lines show the progress, and a bar would garble them.
        with nullcontext(Progress()) if out.is_terminal else progress_bar("predict") as progress:
            job.run_video(video, print_frame, progress)
    except UnreadableInput as error:
        if as_json:
            _print_line(skipped_entry(video.path, error.cause))
        err.print(printable(f"Error: {error}"), style="red")
        return False
    finally:
        if frames:
            rate = frames / (time.perf_counter() - started)
            drawn = f", drawn in {job.drawings[video.path]}" if job.drawings else ""
            err.print(printable(f"{video.path}: {counted(frames, 'frame')} at {rate:.1f} frames/s{drawn}"))
    return True


def _print_line(entry: dict[str, Any]) -> None:
    print(json.dumps(entry) + "\n", end="", flush=True)  # in one piece, so that it is whole after Ctrl-C


def _summary(result: Result) -> str:
    """For example "2 × cat (best 0.91), dog 0.75"."""
    parts = []
    for label, count in Counter(result.labels).items():
        best = result.scores[result.labels.index(label)]
        parts.append(caption(label, best) if count == 1 else f"{count} × {label} (best {best:.2f})")
    return ", ".join(parts) or "nothing found"
