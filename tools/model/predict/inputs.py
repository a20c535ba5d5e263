"""From what the user typed to images, videos, streams and cameras."""

import os
import re
from dataclasses import dataclass, field

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.inference.inputs import list_folder
from shardline.inference.video.kinds import is_video, stream_address


@dataclass(frozen=True)
class ImageFile:
    path: str  # begins with what the user typed
    name: str  # what its outputs are called: its path below the folder that was given
    is_file = True


@dataclass(frozen=True)
class Video:
    """A video file, a stream or a camera."""

    path: str  # as it is shown
    name: str
    source: str | int = field(repr=False)  # as it is opened. A stream's address may hold a password

    @property
    def is_file(self) -> bool:
        return self.source == self.path and not stream_address(self.path)


@dataclass
class Inputs:
    images: list[ImageFile] = field(default_factory=list)
    videos: list[Video] = field(default_factory=list)
    videos_left_out: int = 0
    folders: list[str] = field(default_factory=list)  # those that were given

    def has_folder(self, folder: str) -> bool:
        return os.path.realpath(folder) in map(os.path.realpath, self.folders)


def find_inputs(locations: list[str], exclude: list[str]) -> Inputs:
    """What is given, and what is anywhere below the given folders, except in the folders to `exclude`."""
    inputs = Inputs()
    for typed in locations:
        if address := stream_address(typed):
            _add_stream(inputs, typed, address.name)
            continue
        location = storage.absolute(typed)
        name = os.path.basename(location)
        if storage.is_folder(location):
            inputs.folders.append(location)
            _add_folder(inputs, typed, exclude)
        elif storage.is_file(location) and is_video(location):
            inputs.videos.append(Video(typed, name, typed))
        elif storage.is_file(location):
            inputs.images.append(ImageFile(typed, name))
        elif typed.isdecimal():
            inputs.videos.append(Video(f"camera {typed}", f"camera-{typed}.mp4", int(typed)))
        else:
            fix = "Give images, videos, their folder, a stream's address or a camera's index."
            raise bad_input(typed, "there is no such file or folder", fix)
    return inputs


def _add_folder(inputs: Inputs, typed: str, exclude: list[str]) -> None:
    """Videos count only in a folder without images: a phone keeps a short one beside each of its photos."""
    images, videos = list_folder(typed, exclude)
    if images:
        inputs.images += [ImageFile(storage.join(typed, name), name) for name in images]
        inputs.videos_left_out += len(videos)
    else:
        inputs.videos += [Video(storage.join(typed, name), name, storage.join(typed, name)) for name in videos]


def _add_stream(inputs: Inputs, typed: str, shown: str) -> None:
    """Addresses on one host look alike, so the later ones are numbered."""
    if earlier := sum(video.path.partition(" ")[0] == shown for video in inputs.videos):
        shown = f"{shown} ({earlier + 1})"
    inputs.videos.append(Video(shown, "-".join(re.findall(r"\w+", shown)) + ".mp4", typed))
