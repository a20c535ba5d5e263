"""From what the user typed to images, videos and cameras."""

import os
from dataclasses import dataclass, field

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.inference.inputs import list_folder
from shardline.inference.video.kinds import is_video, refuse_stream


@dataclass(frozen=True)
class ImageFile:
    path: str  # begins with what the user typed
    name: str  # what its outputs are called: its path below the folder that was given


@dataclass(frozen=True)
class Video:
    """A video file, or a camera."""

    path: str
    name: str
    camera: int | None = None


@dataclass
class Inputs:
    images: list[ImageFile] = field(default_factory=list)
    videos: list[Video] = field(default_factory=list)
    videos_left_out: int = 0


def find_inputs(locations: list[str], exclude: list[str]) -> Inputs:
    """The given files and cameras, and what is anywhere below the given folders, except in the folders to `exclude`."""
    inputs = Inputs()
    for typed in locations:
        refuse_stream(typed)
        location = storage.absolute(typed)
        name = os.path.basename(location)
        if storage.is_folder(location):
            _add_folder(inputs, typed, exclude)
        elif storage.is_file(location) and is_video(location):
            inputs.videos.append(Video(typed, name))
        elif storage.is_file(location):
            inputs.images.append(ImageFile(typed, name))
        elif typed.isdecimal():
            inputs.videos.append(Video(f"camera {typed}", f"camera-{typed}.mp4", camera=int(typed)))
        else:
            fix = "Give images, videos, their folder, or a camera's index."
            raise bad_input(typed, "there is no such file or folder", fix)
    return inputs


def _add_folder(inputs: Inputs, typed: str, exclude: list[str]) -> None:
    """Videos count only in a folder without images: a phone keeps a short one beside each of its photos."""
    images, videos = list_folder(typed, exclude)
    if images:
        inputs.images += [ImageFile(storage.join(typed, name), name) for name in images]
        inputs.videos_left_out += len(videos)
    else:
        inputs.videos += [Video(storage.join(typed, name), name) for name in videos]
