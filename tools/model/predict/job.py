"""All that `predict` does, for the command and for Python."""

import os
from collections.abc import Callable
from contextlib import ExitStack, nullcontext

import numpy as np

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.text.display import counted
from shardline.inference.drawing import draw_answers
from shardline.inference.model import Model, runtime_of
from shardline.inference.predicting import check_min_score, predict_frames, predict_images
from shardline.inference.result import Result
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.opening import open_frames
from shardline.tools.model.predict.drawings import MARK, drawing_paths, write_drawing
from shardline.tools.model.predict.inputs import Video, find_inputs
from shardline.tools.model.predict.predictions import Predictions


class PredictJob:
    """It refuses what is wrong with its arguments before anything is written."""

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        locations: list[str],
        draw: str | os.PathLike[str] | None,
        prelabel: str | os.PathLike[str] | None,
        to: str | None,
        min_score: float | None,
    ) -> None:
        check_min_score(min_score)
        if to and not prelabel:
            raise bad_input("--to", "it is the format of pre-labels", "Add --prelabel DIR.")
        label_folder = storage.absolute(prelabel) if prelabel else None
        if label_folder and storage.is_remote(label_folder):
            raise bad_input(label_folder, "labelling tools work on local files", "Give the pre-labels a local folder.")
        self._min_score = min_score
        self._draw_folder = storage.absolute(draw) if draw else None
        self.inputs = inputs = find_inputs(locations, exclude=[self._draw_folder] if self._draw_folder else [])
        if label_folder and inputs.videos:
            fix = "Save the frames as images first."
            raise bad_input(inputs.videos[0].path, "only images can be pre-labelled", fix)
        self.drawings = drawing_paths(inputs, self._draw_folder) if self._draw_folder else {}
        self._runtime = runtime_of(model)
        self._prelabels = None
        if label_folder:
            from shardline.tools.model.predict.prelabels import Prelabels  # it imports every label format

            self._prelabels = Prelabels(label_folder, to, self._runtime.card.spec, inputs.images)
        for folder in filter(None, (self._draw_folder, label_folder)):
            storage.require_writable(folder, "Choose another.")

    def run_images(self, progress: Progress) -> Predictions:
        done = Predictions(self._runtime.card.spec.task)
        images = [(image.path, image.path) for image in self.inputs.images]

        def skip(error: UnreadableInput) -> None:
            done.skipped.append((error.where, error.cause))
            progress.advance()

        if images:
            progress.start("predicting", len(images))
        with self._prelabels or nullcontext():
            for result, pixels in predict_images(self._runtime, images, self._min_score, skip):
                if drawing := self.drawings.get(result.file or ""):
                    write_drawing(draw_answers(pixels, result.instances, result.labels), drawing)
                if self._prelabels:
                    self._prelabels.add(result)
                done.results.append(result)
                progress.advance()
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
            source = stack.enter_context(open_frames(video.path if video.camera is None else video.camera))
            writer = None
            if drawing := self.drawings.get(video.path):
                from shardline.inference.video.writing import write_video

                mark = MARK if video.camera is None else ""  # what a camera saw cannot be drawn again
                writer = stack.enter_context(write_video(drawing, source.rate, mark))
            progress.start(video.name, source.frame_count, "frames")
            for result, pixels in predict_frames(self._runtime, source, self._min_score):
                if writer:
                    writer.write(np.asarray(draw_answers(pixels, result.instances, result.labels)), result.seconds or 0)
                on_frame(result)
                progress.advance()
