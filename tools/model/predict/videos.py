"""Run a model on a video or a camera."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from shardline.core.progress import Progress
from shardline.inference.model import frame_batches, pick_answers
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.video.frames import Frame, open_frames
from shardline.tasks.prediction import Answer
from shardline.tools.model.predict.drawings import MARK, with_answers
from shardline.tools.model.predict.inputs import Video


def predict_video(
    runtime: Runtime,
    video: Video,
    min_score: float | None,
    drawing_path: str | None,
    on_frame: Callable[[Frame, list[Answer]], None],
    progress: Progress,
) -> None:
    """Nothing is kept from one batch to the next. The drawing is finished even after an error or Ctrl-C."""
    with ExitStack() as stack:
        source = stack.enter_context(open_frames(video.path if video.camera is None else video.camera))
        writer = None
        if drawing_path:
            from shardline.inference.video.writing import write_video

            mark = MARK if video.camera is None else ""  # what a camera saw cannot be drawn again
            writer = stack.enter_context(write_video(drawing_path, source.rate, mark))
        progress.start(video.name, source.frame_count, "frames")
        for batch in frame_batches(runtime, source, video.path):
            predictions = runtime.predict([frame.pixels for frame in batch])
            for frame, prediction in zip(batch, predictions, strict=True):
                answers = pick_answers(runtime, prediction, min_score)
                if writer:
                    writer.write(np.asarray(with_answers(frame.pixels, answers)), frame.time)
                on_frame(frame, answers)
            progress.advance(len(batch))
