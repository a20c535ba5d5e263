"""What `Model.predict` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from shardline.core.data.instances import SWAP_AXES, Instances
from shardline.inference.counting import SEEN, Counts
from shardline.inference.drawing import draw_answers
from shardline.inference.inputs import ImageInput, read_pixels
from shardline.tasks.review import caption


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What a model found in one image, best first. A classifier finds one class, or any number of labels, and no box.

    `labels` has the class names, `height` and `width` the upright image's size, and `file` its path, if it has one.
    `unfamiliar` says that the image is unlike the training data, and is None from a model too old to tell.
    A video's result also has its `frame`, from 0, and its time in `seconds`.

    >>> found = model.predict("new.jpg")
    >>> list(zip(found.labels, found.scores, found.boxes))
    """

    instances: Instances
    labels: list[str]
    height: int
    width: int
    file: str | None
    _image: ImageInput  # a file is decoded again to be drawn, so that many results fit in memory
    _white_level: float | None
    unfamiliar: bool | None = None
    frame: int | None = None
    seconds: float | None = None
    _counts: Counts | None = None

    @property
    def boxes(self) -> np.ndarray:
        """N×4: xmin, ymin, xmax and ymax, in pixels of the upright image."""
        return (self.instances.corners[:, SWAP_AXES] * np.tile([self.width, self.height], 2)).astype(np.float32)

    @property
    def masks(self) -> np.ndarray | None:
        """From a segmenter, N×H×W booleans: the pixels of each object. They are made anew at each use."""
        if self.instances.masks is None:
            return None
        masks = np.zeros((len(self), self.height, self.width), bool)
        for whole, mask in zip(masks, self.instances.masks, strict=True):
            (top, left, bottom, right), pixels = mask.in_pixels(whole.shape)
            whole[top:bottom, left:right] = pixels
        return masks

    @property
    def scores(self) -> np.ndarray:
        """N scores in 0–1."""
        return np.array(self.instances.scores, np.float32)

    @property
    def class_ids(self) -> np.ndarray:
        """N ids, as in the label map."""
        return self.instances.classes.astype(np.int64)

    @property
    def track_ids(self) -> np.ndarray | None:
        """With `track`, N numbers from 1. An object keeps its number from frame to frame."""
        return self.instances.track_ids

    @property
    def totals(self) -> dict[str, int] | None:
        """With `track`, how many objects of each class have been seen so far."""
        return self._counts.by_label(SEEN) if self._counts else None

    @property
    def crossings(self) -> dict[str, dict[str, int]] | None:
        """With `line`, the crossings of each class so far: `left` and `right`, or `up` and `down`."""
        if not self._counts or not self._counts.line:
            return None
        return {direction: self._counts.by_label(direction) for direction in self._counts.line.directions}

    @property
    def label(self) -> str | None:
        """A classifier's answer, or the best of several. None if nothing scored high enough."""
        return self.labels[0] if self.labels else None

    @property
    def score(self) -> float | None:
        """The score of `label`."""
        return float(self.scores[0]) if self.labels else None

    def draw(self) -> Image.Image:
        """A copy of the upright image with the answers drawn on it. It reads the file or the array again."""
        return draw_answers(read_pixels(self._image, self._white_level), self.instances, self.labels, self._counts)

    def crops(self) -> list[Image.Image]:
        """What is inside each box. Like `draw`, it reads the file or the array again.

        >>> found.crops()[0].save("best.png")
        """
        pixels = read_pixels(self._image, self._white_level)
        size = np.array([self.width, self.height])
        corners = self.boxes.round().astype(int)
        starts = corners[:, :2].clip(0, size - 1)
        ends = corners[:, 2:].clip(starts + 1, size)
        return [Image.fromarray(pixels[y1:y2, x1:x2]) for (x1, y1), (x2, y2) in zip(starts, ends, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """Its entry in `predict --json`, where `xyxy` is as in `boxes`, and `box` is ymin, xmin, ymax, xmax in 0–1."""
        columns = {"label": self.labels, "id": self.class_ids.tolist(), "score": self.scores.tolist()}
        if self.instances.boxes is not None:
            columns["box"] = self.instances.boxes.tolist()
            columns["xyxy"] = self.boxes.astype(float).round(2).tolist()
        if self.instances.masks is not None:
            encoded = (mask.run_lengths((self.height, self.width)) for mask in self.instances.masks)
            columns["mask"] = [{"size": rle["size"], "counts": rle["counts"].decode()} for rle in encoded]
        if self.track_ids is not None:
            columns["track"] = self.track_ids.tolist()
        predictions = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        moment = {} if self.seconds is None else {"frame": self.frame, "time": round(self.seconds, 6)}
        entry: dict[str, Any] = {"file": self.file, **moment, "height": self.height, "width": self.width}
        entry |= {"unfamiliar": self.unfamiliar, "predictions": predictions}
        counts = {"totals": self.totals, "crossings": self.crossings}
        return entry | {key: value for key, value in counts.items() if value is not None}

    def __len__(self) -> int:
        return len(self.instances)

    def __repr__(self) -> str:
        found = ", ".join(map(caption, self.labels, self.scores)) or "nothing"
        return f"<Result for {self.width}×{self.height} pixels: {found}{' (unfamiliar)' if self.unfamiliar else ''}>"
