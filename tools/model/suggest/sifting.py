"""From images and videos to candidates for labelling. What cannot be one is counted by its cause."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.data.looks import recognise
from shardline.core.data.sources import Source
from shardline.core.progress import Progress
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.checks.inspection import ImageFacts, inspect_images
from shardline.dataset.checks.thumbnails import DECODED_SIDE, colours_of, greys_of, look_of_thumbnail, make_thumbnail
from shardline.inference.predicting import whole_predictions
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.frames import Frame, FrameSource
from shardline.inference.video.opening import open_frames
from shardline.models.lineage import trained_on
from shardline.tools.model.suggest.picking import Candidate, judge

AT_ONCE = 2000  # images that are held against the known ones together
FRAMES_AT_ONCE = 200
MOST_SECONDS_APART = 1.0  # of the frames that the model sees
FRAMES_FOR_EACH_PICK = 5  # so those of a short video are closer
BLANK_WITHIN = 12  # levels of 255, between any two cells of a thumbnail, in grey and in each colour

TRAINED = "that the model has trained on"
SUGGESTED = "that the folder for the suggestions has, or once had"
BLANK = "with nothing to see"


class Picture(NamedTuple):
    """An image file, or a video's frame."""

    file: str
    frame: int | None = None
    seconds: float | None = None


class Sifter:
    def __init__(self, runtime: Runtime, earlier: Sequence[str], earlier_md5s: set[str], progress: Progress) -> None:
        """`earlier` are the images in the folder for the suggestions, and the MD5s those that have ever been there."""
        self._runtime = runtime
        self._progress = progress
        self._earlier = [facts.thumbnail for facts in self._inspected(earlier) if not facts.fault]
        self._earlier_md5s = earlier_md5s
        self.trained = trained_on(runtime.location)
        self.ranked = 0
        self.left_out: Counter[str] = Counter()
        self.skipped: list[tuple[str, str]] = []

    def images(self, paths: Sequence[str]) -> Iterator[Candidate[Picture]]:
        inspected = zip(paths, self._inspected(paths), strict=True)
        self._progress.start("ranking", len(paths))
        while chunk := list(islice(inspected, AT_ONCE)):
            self.skipped += [(path, facts.fault) for path, facts in chunk if facts.fault]
            sound = [(path, facts) for path, facts in chunk if not facts.fault]
            new = [sound[position] for position in self._new([facts for _, facts in sound])]
            self._progress.advance(len(chunk) - len(new))
            for index, _, prediction in whole_predictions(self._runtime, [(path, path) for path, _ in new], self._skip):
                path, facts = new[index]
                yield from self._judged(Picture(path), prediction, facts.thumbnail)
                self._progress.advance()

    def frames(self, path: str, count: int) -> Iterator[Candidate[Picture]]:
        """Here the model comes first, so that no frame's pixels have to wait."""
        predicted = self._predicted_frames(path, count)
        while chunk := list(islice(predicted, FRAMES_AT_ONCE)):
            known_by = [ImageFacts(str(picture), thumbnail=thumbnail) for picture, _, thumbnail in chunk]
            for position in self._new(known_by):
                yield from self._judged(*chunk[position])

    def _predicted_frames(self, path: str, count: int) -> Iterator[tuple[Picture, Instances, bytes]]:
        """With their thumbnails. A damaged video gives the frames that it still has."""
        try:
            with open_frames(path) as video:
                self._progress.start(path, video.frame_count, "frames")
                for frame in self._sampled(video, count):
                    image = Image.fromarray(frame.pixels)
                    self._runtime.require_size(path, image.height, image.width, "Scale it down, or crop it.")
                    [prediction] = self._runtime.predict([frame.pixels])
                    thumbnail = make_thumbnail(image.reduce(max(min(image.size) // DECODED_SIDE, 1)))
                    yield Picture(path, frame.index, frame.time), prediction, thumbnail
        except UnreadableInput as error:
            self.skipped.append((path, error.cause))

    def _sampled(self, video: FrameSource, count: int) -> Iterator[Frame]:
        seconds = float(video.frame_count / video.rate) or math.inf
        apart = min(MOST_SECONDS_APART, seconds / (FRAMES_FOR_EACH_PICK * count))
        last = -1
        for frames in video.batches(self._runtime.batch_size):
            for frame in frames:
                if (interval := int(frame.time / apart)) > last:
                    last = interval
                    yield frame
            self._progress.advance(len(frames))

    def _inspected(self, paths: Sequence[str]) -> Sequence[ImageFacts]:
        return inspect_images([Source(storage.absolute(path)) for path in paths], self._progress, None, md5s={})

    def _skip(self, error: UnreadableInput) -> None:
        self.skipped.append((error.where, error.cause))
        self._progress.advance()

    def _new(self, images: list[ImageFacts]) -> list[int]:
        """The positions of those that the model has not trained on, and that have not been suggested before."""
        trained = recognise(((facts.md5, look_of_thumbnail(facts.thumbnail)) for facts in images), self.trained)
        copies: dict[int, int] = {}
        if self._earlier:
            thumbnails = [*(facts.thumbnail for facts in images), *self._earlier]
            copies = NearCopies(thumbnails).matches(range(len(images)), range(len(images), len(thumbnails)))
        new = []
        for position, facts in enumerate(images):
            if facts.md5 in trained:
                self.left_out[TRAINED] += 1
            elif position in copies or facts.md5 in self._earlier_md5s:
                self.left_out[SUGGESTED] += 1
            else:
                new.append(position)
        return new

    def _judged(self, picture: Picture, prediction: Instances, thumbnail: bytes) -> Iterator[Candidate[Picture]]:
        """An even surface counts only for a model that knows such images, as one that looks for defects does."""
        card = self._runtime.card
        contrast = max(np.ptp(greys_of([thumbnail], [0])), np.ptp(colours_of([thumbnail], [0]), axis=1).max())
        if contrast <= BLANK_WITHIN and card.is_unfamiliar(prediction) is not False:
            self.left_out[BLANK] += 1
        else:
            self.ranked += 1
            yield judge(picture, card, prediction, thumbnail)
