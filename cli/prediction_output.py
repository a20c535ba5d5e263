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
from shardline.tools.model.predict.predictions import skipped_entry, unfamiliar_note


def run_job(job: PredictJob, as_json: bool) -> bool:
    """Returns whether all of the inputs could be read."""
    try:
        with job:
            are_whole = [_run_images(job, as_json), *(_run_video(job, video, as_json) for video in job.inputs.videos)]
            return all(are_whole)
    finally:
        for note in job.last_notes():
            err.print(printable(note))


def _run_images(job: PredictJob, as_json: bool) -> bool:
    """Beside a video's, their JSON is a line for each."""
    with progress_bar("predict") if job.inputs.images else nullcontext(Progress()) as progress:
        done = job.run_images(progress)
    if not as_json:
        for result in done.results:
            out.print(printable(f"{result.file}: {_summary(result)}{' (unfamiliar)' if result.unfamiliar else ''}"))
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


def _run_video(job: PredictJob, video: Video, as_json: bool) -> bool:
    """Text has a line wherever the classes, their counts or the tracks change, and ends with the totals."""
    frames = unfamiliar = 0
    last: Result | None = None

    def print_frame(result: Result) -> None:
        nonlocal frames, unfamiliar, last
        if as_json:
            _print_line(result.to_dict())
        elif last is None or sorted(_names(result)) != sorted(_names(last)):
            out.print(printable(f"{video.path}, frame {result.frame} at {result.seconds:.2f} s: {_summary(result)}"))
        last = result
        frames += 1
        unfamiliar += bool(result.unfamiliar)

    if not video.is_file:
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
        if last is not None and last.totals is not None and not as_json:
            for total in _totals(last) or ["nothing found"]:
                out.print(printable(f"{video.path}, in all: {total}"))
        if frames:
            rate = frames / (time.perf_counter() - started)
            drawn = f", drawn in {job.drawings[video.path]}" if job.drawings else ""
            err.print(printable(f"{video.path}: {counted(frames, 'frame')} at {rate:.1f} frames/s{drawn}"))
        if unfamiliar:
            err.print(unfamiliar_note(unfamiliar, frames, "frame"))
    return True


def _print_line(entry: dict[str, Any]) -> None:
    print(json.dumps(entry) + "\n", end="", flush=True)  # in one piece, so that it is whole after Ctrl-C


def _names(result: Result) -> list[str]:
    if result.track_ids is None:
        return result.labels
    return [f"#{track_id} {label}" for track_id, label in zip(result.track_ids, result.labels, strict=True)]


def _summary(result: Result) -> str:
    """For example "2 × cat (best 0.91), dog 0.75"."""
    names = _names(result)
    parts = []
    for name, count in Counter(names).items():
        best = result.scores[names.index(name)]
        parts.append(caption(name, best) if count == 1 else f"{count} × {name} (best {best:.2f})")
    return ", ".join(parts) or "nothing found"


def _totals(result: Result) -> list[str]:
    """For example "3 × cat; crossings: 1 left, 2 right"."""
    lines = []
    for label, total in (result.totals or {}).items():
        ways = ", ".join(f"{counts.get(label, 0):,} {way}" for way, counts in (result.crossings or {}).items())
        lines.append(f"{total:,} × {label}" + (f"; crossings: {ways}" if ways else ""))
    return lines
