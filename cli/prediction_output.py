"""What `predict` prints."""

import json

from shardline.cli.common import err, out, print_json
from shardline.core.text.display import printable
from shardline.inference.video.frames import Frame, UnreadableVideo
from shardline.tasks.prediction import Answer
from shardline.tools.model.predict.answers import frame_json, image_json, predictions_json, skipped_json, summarise
from shardline.tools.model.predict.inputs import ImageFile, Video


def print_images(task: str, images: list[ImageFile], as_json: bool, in_lines: bool) -> None:
    """With `in_lines`, the JSON is a line for each image, to go with a video's."""
    answered = [image for image in images if not image.fault]
    if not as_json:
        for image in answered:
            out.print(printable(f"{image.path}: {summarise(image.answers)}"))
        return
    rows = [image_json(image.path, image.size, image.answers) for image in answered]
    skipped = [skipped_json(image.path, image.fault) for image in images if image.fault]
    if in_lines:
        for row in rows + skipped:
            print(json.dumps(row))
    else:
        print_json(predictions_json(task, rows, skipped))


def print_fault(message: str) -> None:
    err.print(printable(f"Error: {message}"), style="red")


class FramePrinter:
    """JSON has a line for each frame. Text has one wherever the classes that are found, or their counts, change."""

    def __init__(self, video: Video, as_json: bool) -> None:
        self.count = 0
        self._path = video.path
        self._as_json = as_json
        self._last_labels: list[str] | None = None

    def print_frame(self, frame: Frame, answers: list[Answer]) -> None:
        labels = sorted(answer.label for answer in answers)
        if self._as_json:
            print(json.dumps(frame_json(self._path, frame, answers)) + "\n", end="", flush=True)  # whole after Ctrl-C
        elif labels != self._last_labels:
            out.print(printable(f"{self._path}, frame {frame.index} at {frame.time:.2f} s: {summarise(answers)}"))
        self._last_labels = labels
        self.count += 1

    def print_error(self, error: UnreadableVideo) -> None:
        if self._as_json:
            print(json.dumps(skipped_json(self._path, error.cause)))
        print_fault(str(error))
