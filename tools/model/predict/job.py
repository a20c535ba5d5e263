"""All that `predict` does, for the command and for Python."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Self

import numpy as np

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.text.display import counted
from shardline.inference.counting import Line
from shardline.inference.model import Model, runtime_of
from shardline.inference.predicting import (
    check_min_score,
    check_tracking,
    predict_frames,
    predict_images,
    require_boxes,
)
from shardline.inference.result import Result
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.opening import open_frames
from shardline.tools.model.predict.drawings import MARK, as_jpeg, drawing_paths
from shardline.tools.model.predict.inputs import Video, find_inputs
from shardline.tools.model.predict.predictions import Predictions, unfamiliar_note

Location = str | os.PathLike[str]


class PredictJob:
    """It refuses what is wrong with its arguments before anything is written. Run it within its context."""

    def __init__(
        self,
        model: Model | Location,
        locations: list[str],
        *,
        draw: Location | None,
        crops: Location | None,
        csv: Location | None,
        prelabel: Location | None,
        to: str | None,
        min_score: float | None,
        track: bool,
        line: str | Sequence[float] | None,
    ) -> None:
        check_min_score(min_score)
        if to and not prelabel:
            raise bad_input("--to", "it is the format of pre-labels", "Add --prelabel DIR.")
        draw_folder, crop_folder, table, label_folder = (
            storage.absolute(location) if location else None for location in (draw, crops, csv, prelabel)
        )
        if label_folder and storage.is_remote(label_folder):
            raise bad_input(label_folder, "labelling tools work on local files", "Give the pre-labels a local folder.")
        self._min_score = min_score
        self._line = None if line is None else Line.parse(line)
        self._track = track or line is not None
        self._draw_folder = draw_folder
        self.inputs = inputs = find_inputs(locations, exclude=list(filter(None, (draw_folder, crop_folder))))
        if label_folder and inputs.videos:
            fix = "Save the frames as images first."
            raise bad_input(inputs.videos[0].path, "only images can be pre-labelled", fix)
        if self._track and inputs.images:
            raise bad_input(inputs.images[0].path, "objects are tracked only in video", "Give videos, or a camera.")
        if crop_folder and inputs.has_folder(crop_folder):
            raise bad_input(crop_folder, "the crops would land among the inputs", "Give --crops a folder of its own.")
        self.drawings = drawing_paths(inputs, draw_folder) if draw_folder else {}
        self._runtime = runtime_of(model)
        if self._track:
            check_tracking(self._runtime)
        self._cleanup = ExitStack()
        # These three import every label format.
        self._crops = self._table = self._prelabels = None
        if crop_folder:
            from shardline.tools.model.predict.crops import Crops

            require_boxes(self._runtime, "--crops")
            self._crops = Crops(crop_folder)
        if table:
            from shardline.tools.model.predict.table import Table

            self._table = Table(table, self._cleanup, bool(inputs.videos), self._track, self._runtime.task)
        if label_folder:
            from shardline.tools.model.predict.prelabels import Prelabels

            self._prelabels = Prelabels(label_folder, to, self._runtime.card.spec, inputs.images)
        for folder in filter(None, (draw_folder, crop_folder, table and os.path.dirname(table), label_folder)):
            storage.require_writable(folder, "Choose another.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run_images(self, progress: Progress) -> Predictions:
        done = Predictions(self._runtime.card.spec.task)
        images = [(image.path, image.path) for image in self.inputs.images]
        names = {image.path: image.name for image in self.inputs.images}

        def skip(error: UnreadableInput) -> None:
            done.skipped.append((error.where, error.cause))
            progress.advance()

        if images:
            progress.start("predicting", len(images))
        with self._prelabels or nullcontext():
            for result, pixels in predict_images(self._runtime, images, self._min_score, skip):
                assert result.file
                decoded = replace(result, _image=pixels)
                if drawing := self.drawings.get(result.file):
                    storage.write_bytes(drawing, as_jpeg(decoded.draw(), MARK))
                self._record(decoded, names[result.file])
                if self._prelabels:
                    self._prelabels.add(result)
                done.results.append(result)
                progress.advance()
        if unfamiliar := sum(bool(result.unfamiliar) for result in done.results):
            done.notes.append(unfamiliar_note(unfamiliar, len(done.results), "image"))
        if self._draw_folder and done.results:
            done.notes.append(f"Drew {counted(len(done.results), 'image')} in {self._draw_folder}")
        if self._prelabels:
            done.notes.extend(self._prelabels.notes())
        if left_out := self.inputs.videos_left_out:
            done.notes.append(f"Left out {counted(left_out, 'video')} among the images. Name a video to run it.")
        return done

    def run_video(self, video: Video, on_frame: Callable[[Result], None], progress: Progress) -> None:
        """A damaged video raises `UnreadableInput` after its frames. The drawing is finished even after Ctrl-C."""
        with ExitStack() as stack:
            source = stack.enter_context(open_frames(video.source))
            writer = None
            if drawing := self.drawings.get(video.path):
                from shardline.inference.video.writing import write_video

                mark = MARK if video.is_file else ""  # what a camera saw cannot be drawn again
                writer = stack.enter_context(write_video(drawing, source.rate, mark))
            progress.start(video.name, source.frame_count, "frames")
            for result in predict_frames(self._runtime, source, self._min_score, self._track, self._line):
                result = replace(result, file=video.path)
                if writer:
                    writer.write(np.asarray(result.draw()), result.seconds or 0)
                self._record(result, video.name)
                on_frame(result)
                progress.advance()

    def last_notes(self) -> list[str]:
        """On what images and videos write together."""
        return [note for output in (self._table, self._crops) if output for note in output.notes()]

    def _record(self, result: Result, name: str) -> None:
        if self._table:
            self._table.add(result)
        if self._crops:
            self._crops.add(result, name)
