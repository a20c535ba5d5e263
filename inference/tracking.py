"""Follow a detector's boxes from frame to frame, and count the objects.

ByteTrack (Zhang et al., 2022), from the trackers package, matches boxes to tracks. A detector's mistakes seldom last,
so here a track stands for an object only once it has lasted.
"""

import itertools
import math
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from shardline.core.data.instances import SWAP_AXES, Instances
from shardline.core.process import borrowed_environment
from shardline.inference.counting import SEEN, Counts, Line, Passage
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.frames import Frame
from shardline.tasks.detection.thresholds import FALLBACK_THRESHOLD

with borrowed_environment(dict(os.environ)):  # importing OpenCV sets variables
    from supervision import Detections
    from trackers import BIoU, ByteTrackTracker, IoU
    from trackers.utils.state_representations import XCYCWHStateEstimator

WEAK = 0.5  # of its class's threshold. A box with such a score can continue a track, but not begin one
# A track is confirmed once it has reached its threshold in some frames, and has lasted for some frames or seconds.
STRONG_FRAMES = 3
LASTING_FRAMES = 6
LASTING_SECONDS = 0.4
FRAMES_HELD = 10  # of a recording, before they are reported
HIDDEN_SECONDS = 1.5  # for which a track waits for its object
BRIEF_SECONDS = 0.15  # for which it waits if it is not confirmed
LEAVING = 0.25  # a track that finds no box ends once so much of it lies outside the picture
EDGE = 0.015  # of the picture. A box that comes so near its edge is cut by it
SHRUNK = 0.6  # of a track's largest area
REGROWN = 1.4  # times its least area since then
BOX_NOISE = 10  # times what ByteTrack assumes
LEAST_IOU = 0.1
REACH = 0.5  # of its size, by which a box is widened on every side to meet a new track


class _SteadyMotion(XCYCWHStateEstimator):
    """A box shrinks and jumps as its object is covered. The track should go on at its earlier speed and size."""

    def set_kf_covariances(self, measurement_noise: Any, process_noise: Any) -> None:
        unknown_speed = np.diag(4 * [0.1] + 4 * [10])
        super().set_kf_covariances(BOX_NOISE * measurement_noise, process_noise, BOX_NOISE * unknown_speed)

    def clamp_velocity(self, frame_step: float = 1.0) -> None:
        self.kf.state[6:] = 0  # of the width and the height


class _Similarity(IoU):
    """A new track has no speed yet, so a fast object leaves it behind. Failing a better match, it takes a near box."""

    def __init__(self, are_new: Callable[[], list[bool]]) -> None:
        self._are_new = are_new

    def compute(self, tracks: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        ious: np.ndarray = super().compute(tracks, boxes)
        are_new = self._are_new()
        if any(are_new) and len(are_new) == len(tracks):  # the round for weak boxes has only the tracks left over
            nearness = BIoU(REACH).compute(tracks[are_new], boxes)
            ious[are_new] = np.maximum(ious[are_new], (nearness > 0) * LEAST_IOU * (1 + nearness))
        return ious


@dataclass
class _Track:
    born: float
    frames: int = 0  # in which it has had a box
    strong_frames: int = 0
    is_confirmed: bool = False
    votes: dict[int, float] = field(default_factory=dict)  # the sum of its scores, by class id
    largest_area: float = 0
    least_area: float = math.inf  # since it began to leave the picture
    # The rest is as it was last reported.
    number: int = 0
    class_id: int = 0
    passage: Passage | None = None
    events: Counter[str] = field(default_factory=Counter)

    def is_replaced(self, area: float, is_at_edge: bool) -> bool:
        """A box that has shrunk away at the picture's edge and grows again is that of another object, coming in."""
        if self.is_confirmed:
            self.largest_area = max(self.largest_area, area)
            if is_at_edge and area < SHRUNK * self.largest_area:
                self.least_area = min(self.least_area, area)
        return area > REGROWN * self.least_area

    def observe(self, class_id: int, score: float, is_strong: bool, seconds: float) -> None:
        self.votes[class_id] = self.votes.get(class_id, 0) + score
        self.frames += 1
        self.strong_frames += is_strong
        has_lasted = self.frames >= LASTING_FRAMES or seconds - self.born >= LASTING_SECONDS
        self.is_confirmed = has_lasted and self.strong_frames >= STRONG_FRAMES


class _Matched(NamedTuple):
    """One frame's boxes, each with its track."""

    frame: Frame
    found: Instances
    boxes: np.ndarray  # xmin, ymin, xmax and ymax, in pixels
    tracks: list[_Track | None]


def _may_be_parts(found: Instances, is_confirmed: list[bool]) -> np.ndarray:
    """The boxes that lie mostly within a known object of their class. They are no evidence of a further one."""
    shared = found.shared_areas
    is_within = (shared > shared.diagonal()[:, None] / 2) & ~np.eye(len(found), dtype=bool)
    return np.asarray(
        (is_within & (found.classes[:, None] == found.classes) & np.array(is_confirmed, bool)).any(axis=1)
    )


class Tracker:
    """For one video."""

    def __init__(
        self, labels: Mapping[int, str], thresholds: Mapping[int, float], rate: float, line: Line | None
    ) -> None:
        self._labels = labels
        self._thresholds = thresholds
        self._line = line
        self._tracks: dict[int, _Track] = {}  # by ByteTrack's id
        self._ids = itertools.count()
        self._numbers = itertools.count(1)
        self._events: Counter[tuple[str, int]] = Counter()
        self._byte_track = ByteTrackTracker(
            lost_track_buffer=round(30 * HIDDEN_SECONDS),  # it counts in frames of 1/30 s
            frame_rate=rate,
            state_estimator_class=_SteadyMotion,
            minimum_iou_threshold=LEAST_IOU,
            iou=_Similarity(self._are_new),
        )

    def follow(
        self, predicted: Iterable[tuple[Frame, Instances]], is_live: bool
    ) -> Iterator[tuple[Frame, Instances, Counts]]:
        """From each frame's prediction, before any threshold, to its tracked boxes and the counts up to it.

        A recording's frames are held back a little, so that a track has its id and its class from its first box on.
        """
        held: deque[_Matched] = deque()
        try:
            for frame, prediction in predicted:
                held.append(self._match(frame, prediction))
                if is_live or len(held) > FRAMES_HELD:
                    yield self._report(held.popleft())
        except UnreadableInput:  # a video that is cut off gives all of its frames first
            yield from map(self._report, held)
            raise
        yield from map(self._report, held)

    def _match(self, frame: Frame, prediction: Instances) -> _Matched:
        height, width, _ = frame.pixels.shape
        found = prediction[prediction.scores >= WEAK * self._thresholds_of(prediction)].one_for_each_object()
        assert found.scores is not None
        boxes = found.corners[:, SWAP_AXES] * (width, height, width, height)
        is_strong = found.scores >= self._thresholds_of(found)
        ids = self._associate(boxes, is_strong, frame).tolist()
        areas = found.sizes.prod(axis=1).tolist()
        at_edge = (np.minimum(found.corners, 1 - found.corners).min(axis=1) < EDGE).tolist()
        for each, area, is_at_edge in zip(ids, areas, at_edge, strict=True):
            if each in self._tracks and self._tracks[each].is_replaced(area, is_at_edge):
                self._tracks[each] = _Track(frame.time)
        tracks = [self._tracks.get(each) for each in ids]
        is_strong &= ~_may_be_parts(found, [bool(track and track.is_confirmed) for track in tracks])
        for row, track in enumerate(tracks):
            if track:
                track.observe(int(found.classes[row]), float(found.scores[row]), bool(is_strong[row]), frame.time)
        return _Matched(frame, found, boxes, tracks)

    def _thresholds_of(self, found: Instances) -> np.ndarray:
        return np.array([self._thresholds.get(class_id, FALLBACK_THRESHOLD) for class_id in found.classes.tolist()])

    def _associate(self, boxes: np.ndarray, is_strong: np.ndarray, frame: Frame) -> np.ndarray:
        """The id of each box's track, or -1."""
        # ByteTrack has one threshold for all classes, and reorders the boxes. So `class_id` carries each one's row.
        detections = Detections(boxes, confidence=is_strong.astype(float), class_id=np.arange(len(boxes)))
        matched = self._byte_track.update(detections, timestamp=frame.time)
        ids = np.full(len(boxes), -1)
        ids[matched.class_id] = matched.tracker_id
        # It has begun a track for each strong box that was left over, and would name it only in a later frame.
        begun = [tracklet for tracklet in self._byte_track.tracks if tracklet.tracker_id < 0]
        for row, tracklet in zip(np.flatnonzero(is_strong & (ids < 0)), begun, strict=True):
            ids[row] = tracklet.tracker_id = next(self._ids)
            self._tracks[tracklet.tracker_id] = _Track(frame.time)
        self._byte_track.tracks = [each for each in self._byte_track.tracks if self._goes_on(each, frame)]
        self._tracks = {tracklet.tracker_id: self._tracks[tracklet.tracker_id] for tracklet in self._byte_track.tracks}
        return ids

    def _are_new(self) -> list[bool]:
        return [self._tracks[tracklet.tracker_id].frames == 1 for tracklet in self._byte_track.tracks]

    def _goes_on(self, tracklet: Any, frame: Frame) -> bool:
        """The track of an object that has left the picture must not wait there, and take the next one that enters."""
        if not tracklet.time_since_update:
            return True
        start, end = tracklet.get_state_bbox().reshape(2, 2)
        outside = np.maximum(-start, end - frame.pixels.shape[1::-1])
        if (outside > LEAVING * (end - start)).any():
            return False
        return self._tracks[tracklet.tracker_id].is_confirmed or tracklet.time_since_update_seconds <= BRIEF_SECONDS

    def _report(self, matched: _Matched) -> tuple[Frame, Instances, Counts]:
        tracks = {row: track for row, track in enumerate(matched.tracks) if track and track.is_confirmed}
        for row, track in tracks.items():
            self._count(track, matched.boxes[row].tolist())
        answers = replace(
            matched.found[list(tracks)],
            classes=np.array([track.class_id for track in tracks.values()], int),
            track_ids=np.array([track.number for track in tracks.values()], np.int64),
        )
        return matched.frame, answers, Counts(+self._events, self._labels, self._line)

    def _count(self, track: _Track, box: list[float]) -> None:
        """An object has the class that it has scored best in so far, and all of its events move there with it."""
        for event, count in track.events.items():
            self._events[event, track.class_id] -= count
        if not track.number:
            track.number = next(self._numbers)
            track.events[SEEN] = 1
            track.passage = Passage(self._line) if self._line else None
        if track.passage and (direction := track.passage.move(box)):
            track.events[direction] += 1
        track.class_id = max(track.votes, key=track.votes.__getitem__)
        for event, count in track.events.items():
            self._events[event, track.class_id] += count
