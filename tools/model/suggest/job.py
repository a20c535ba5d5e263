"""All that `suggest` does."""

import shlex
from itertools import chain
from pathlib import Path

from shardline.core.console import nearby
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.text.display import counted
from shardline.inference.runtimes.runtime import Runtime
from shardline.tools.model.predict.inputs import find_inputs
from shardline.tools.model.predict.labelled import find_labelled, real_path
from shardline.tools.model.suggest.folder import Folder
from shardline.tools.model.suggest.picking import pick
from shardline.tools.model.suggest.result import Suggestion, SuggestResult
from shardline.tools.model.suggest.sifting import Sifter


def suggest_images(
    runtime: Runtime, locations: list[str], count: int, out: str | None, to: str | None, progress: Progress
) -> SuggestResult:
    """`out` is an absolute path on this machine."""
    inputs = find_inputs(locations, exclude=[out] if out else [])
    if live := [video for video in inputs.videos if not video.is_file]:
        raise bad_input(live[0].path, "a stream or a camera has no end to choose from", "Record it, and give the file.")
    if out and any(Path(real_path(location)).is_relative_to(real_path(out)) for location in locations):
        fix = "Give --out a folder of its own. `predict --prelabel` labels images where they lie."
        raise bad_input(out, "the suggestions would land among the images", fix)
    folder = Folder(out, to, runtime) if out else None

    progress.start("looking for labels", 0)
    labelled = find_labelled(inputs.images, None, runtime.card.spec).images
    paths = [image.path for image in inputs.images if real_path(image.path) not in labelled]
    sifter = Sifter(runtime, folder.images if folder else [], folder.md5s if folder else set(), progress)
    with_labels = "with labels" if runtime.task.has_boxes else "with labels, or in a folder that is named like a class"
    sifter.left_out[with_labels] = len(inputs.images) - len(paths)
    of_videos = chain.from_iterable(sifter.frames(video.path, count) for video in inputs.videos)
    suggestions = [
        Suggestion(file=picture.file, frame=picture.frame, time=picture.seconds, reason=reason)
        for picture, _, reason, *_ in pick(chain(sifter.images(paths), of_videos), count)
    ]
    if sifter.skipped and not (sifter.ranked or sifter.left_out.total()):
        raise bad_input(*sifter.skipped[0], "No image could be read. Give whole images or videos.")

    if len(suggestions) < count:
        sifter.left_out["that others are near copies of"] = sifter.ranked - len(suggestions)
    notes = [f"Left out {counted(number, 'image')} {cause}" for cause, number in sifter.left_out.items() if number]
    if inputs.videos_left_out:
        notes.append(f"Left out {counted(inputs.videos_left_out, 'video')} among the images. Name a video to use it.")
    if runtime.card.unfamiliar_above is None:
        notes.append("This model cannot tell what is unfamiliar, so that did not count. A newly trained one can.")
    if not sifter.trained:
        notes.append("This model has no list of its training images, so some of those may be suggested.")
    if folder and out and suggestions:
        notes += folder.write(suggestions, progress)
        command = f"shardline run DATA {shlex.quote(nearby(out))}"
        notes.append(f"Correct the labels, and then add them to your data: {command}")
    return SuggestResult(suggestions=suggestions, ranked=sifter.ranked, skipped=sifter.skipped, notes=notes)
