"""CVAT for video: each object is a track with a shape for each frame, and the frames are image files."""

import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from shardline.core.data.instances import Box
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings, Unusable, is_set, stated_size
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.common.entries import Entry, class_name
from shardline.dataset.formats.common.xml_text import child_text
from shardline.dataset.formats.exports.cvat_shapes import WITH_BOX, box_of

_FRAME_NAME = re.compile(r"(?:frame[_ -]?)?([0-9]{1,9})")
_FIX = "Export it from CVAT with its images, or as CVAT for images."
_AS_IMAGES = "Export it as CVAT for images."

_Frames = dict[int, str]  # the image of each frame number


class _Sighting(NamedTuple):
    frame: int
    box: Box
    outside: bool  # the object has left the frame, and stays away until its next shape


def track_entries(
    files: DataFiles, name: str, root: Element, subset_of_task: str, findings: Findings
) -> list[tuple[Entry, str]]:
    """An entry for each frame, with its subset."""
    tracks_by_subset = defaultdict(list)
    for track in root.findall("track"):
        tracks_by_subset[track.get("subset", subset_of_task)].append(track)
    sizes = {(child_text(size, "width"), child_text(size, "height")) for size in root.iter("original_size")}
    size = stated_size(*min(sizes)) if len(sizes) == 1 else None

    with_subsets = []
    for subset, tracks in tracks_by_subset.items():
        _refuse_shared_frames(files, name, tracks)
        video = _Video(files, name, _frames(files, name, root, subset))
        for track in tracks:
            video.add_track(track)
        if video.interpolated:
            message = f"{counted(video.interpolated, 'box')} interpolated between key frames, as CVAT shows them"
            findings.repaired("interpolated_boxes", name, message)
        for entry in video.entries.values():
            entry.size = size
            with_subsets.append((entry, subset))
    return with_subsets


def _refuse_shared_frames(files: DataFiles, name: str, tracks: list[Element]) -> None:
    """A project's export may count the frames of each video from 0, and put all their images in one folder."""
    task_of_frame: dict[str, str | None] = {}
    for track in tracks:
        for shape in track:
            frame = None if is_set(shape.get("outside")) else shape.get("frame")
            if frame and task_of_frame.setdefault(frame, track.get("task_id")) != track.get("task_id"):
                raise bad_input(files.where(name), f"two of its tasks have a frame {quoted(frame)}", _AS_IMAGES)


def _refuse_unknown_order(files: DataFiles, name: str, frames: _Frames, first: str) -> None:
    """The frames of a task of pictures count them in an order that the file does not state.

    Their names are their frame numbers only if they have no gap, and if sorting them as text keeps their order.
    """
    start = min(frames)
    folder = posixpath.dirname(frames[start])
    pictures = [image for image in files.images if posixpath.dirname(image) == folder and image not in files.masks]
    in_order = [frames.get(frame) for frame in range(start, start + len(pictures))]
    if in_order != pictures or str(start) not in ("0", first):
        cause = "its tracks count the frames of a task of pictures, and do not say which picture each is"
        raise bad_input(files.where(name), cause, _AS_IMAGES)


def _frames(files: DataFiles, name: str, root: Element, subset: str) -> _Frames:
    """The frames that the task or job covers. Frames of other jobs of the video are unlabelled, not empty."""
    frames = _numbered_images(files, name, subset)
    first = child_text(root, "meta/*/start_frame")
    last = child_text(root, "meta/*/stop_frame")
    size = child_text(root, "meta/*/size")
    if any(mode.text == "annotation" for mode in root.iter("mode")):
        _refuse_unknown_order(files, name, frames, first)
    if not last and _FRAME_NAME.fullmatch(size):
        first = "0"
        last = str(int(size) - 1)
    if not re.fullmatch(r"[0-9]{1,9} [0-9]{1,9}", f"{first} {last}"):
        return frames
    if int(first) == 0 and 0 not in frames and max(frames) == int(last) + 1:
        cause = f"its frames are numbered 0 to {last}, but the images 1 to {max(frames)}"
        raise bad_input(files.where(name), cause, "Number the images from 0, or export them from CVAT.")
    return {frame: image for frame, image in frames.items() if int(first) <= frame <= int(last)}


def _numbered_images(files: DataFiles, name: str, subset: str) -> _Frames:
    """Every video has a frame 0, so the folder that they are taken from must be beyond doubt."""
    by_folder: dict[str, _Frames] = defaultdict(dict)
    for image in files.images:
        if image not in files.masks and (match := _FRAME_NAME.fullmatch(stem_of(image))):
            by_folder[posixpath.dirname(image)][int(match[1])] = image
    if not by_folder:
        raise bad_input(
            files.where(name), "its tracks need frames named like frame_000000.png, and there are none", _FIX
        )

    own_folder = posixpath.dirname(name)
    folders = list(by_folder)
    if own_folder:
        folders = [folder for folder in folders if f"{folder}/".startswith(f"{own_folder}/")] or folders
    for clue in (subset, without_suffix(posixpath.basename(name))):
        folders = [folder for folder in folders if clue and clue.lower() in folder.lower().split("/")] or folders
    if len(folders) > 1:
        cause = f"its frames could be those in {quoted(folders[0])} or in {quoted(folders[1])}"
        raise bad_input(files.where(name), cause, "Keep each XML file beside the folder of its frames.")
    return by_folder[folders[0]]


class _Video:
    """Collects the boxes of each frame. A frame that no track passes through is a negative example."""

    def __init__(self, files: DataFiles, name: str, frames: _Frames) -> None:
        self._files = files
        self._name = name
        self._frame_numbers = sorted(frames)
        self.entries = {frame: Entry("", name, f"frame {frame}", boxes=[], image=frames[frame]) for frame in frames}
        self.interpolated = 0

    def _entry(self, frame: int) -> Entry:
        if frame not in self.entries:
            fault = Unusable("missing_image", f"there is no image for frame {frame}")
            self.entries[frame] = Entry("", self._name, f"frame {frame}", boxes=[], fault=fault)
        return self.entries[frame]

    def _add(self, frame: int, box: Box) -> None:
        boxes = self._entry(frame).boxes
        assert boxes is not None
        boxes.append(box)

    def add_track(self, track: Element) -> None:
        sightings = []
        for shape in track:
            if shape.tag != "attribute" and (sighting := self._sighting(track, shape)):
                sightings.append(sighting)
        sightings.sort(key=lambda sighting: sighting.frame)
        for sighting in sightings:
            if not sighting.outside:
                self._add(sighting.frame, sighting.box)
        for before, after in pairwise(sightings):
            if not before.outside and after.frame > before.frame + 1:
                self._interpolate(before, after)

    def _sighting(self, track: Element, shape: Element) -> _Sighting | None:
        what = f"track {quoted(track.get('id'))}"
        number = shape.get("frame", "").strip()
        if not re.fullmatch(r"[0-9]{1,9}", number):
            raise bad_input(self._files.where(self._name), f"a shape of {what} has no frame number", _FIX)
        frame = int(number)
        outside = is_set(shape.get("outside"))
        if shape.tag not in WITH_BOX:
            if not outside:
                self._entry(frame).other_shapes.append(f"<{shape.tag}> shape")
            return None
        try:
            return _Sighting(frame, box_of(shape, class_name(track.get("label"), what)), outside)
        except Unusable as fault:
            entry = self._entry(frame)
            entry.fault = Unusable(fault.kind, entry.located(str(fault)))
            return None

    def _interpolate(self, before: _Sighting, after: _Sighting) -> None:
        """CVAT exports every frame, but it also reads files that hold only the key frames."""
        numbers = self._frame_numbers
        for frame in numbers[bisect_right(numbers, before.frame) : bisect_left(numbers, after.frame)]:
            share = (frame - before.frame) / (after.frame - before.frame)
            pairs = zip(before.box.xyxy, after.box.xyxy, strict=True)
            xmin, ymin, xmax, ymax = (start + share * (end - start) for start, end in pairs)
            mask = before.box.mask if before.box.mask == after.box.mask else None  # CVAT morphs it in its own way
            self._add(frame, before.box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax, mask=mask))
            self.interpolated += 1
