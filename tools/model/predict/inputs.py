"""From what the user typed to images, videos and cameras."""

import os
from dataclasses import dataclass, field
from itertools import compress

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.images import IMAGE_SUFFIXES, Size
from shardline.core.parallel.overlap import map_ahead
from shardline.inference.video.animation import ANIMATION_SUFFIXES
from shardline.inference.video.kinds import VIDEO_SUFFIXES, is_video, refuse_stream
from shardline.tasks.prediction import Answer

HEADERS_AT_ONCE = 16  # in a bucket, each takes a request


@dataclass
class ImageFile:
    """An image to predict on. `predict_images` fills in either its size and answers, or its fault."""

    path: str  # begins with what the user typed
    name: str  # what its outputs are called: its path below the folder that was given
    size: Size = (0, 0)
    answers: list[Answer] = field(default_factory=list)
    fault: str = ""  # why it cannot be read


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
    folder = storage.absolute(typed)
    names = [file.name for file in storage.list_files(folder, exclude) if not _is_hidden(file.name)]
    candidates = [name for name in names if name.lower().endswith(VIDEO_SUFFIXES + ANIMATION_SUFFIXES)]
    paths = [storage.join(folder, name) for name in candidates]
    videos = list(compress(candidates, map_ahead(is_video, paths, threads=HEADERS_AT_ONCE, ahead=HEADERS_AT_ONCE)))
    images = sorted({name for name in names if name.lower().endswith(IMAGE_SUFFIXES)}.difference(videos))
    if images:
        inputs.images += [ImageFile(storage.join(typed, name), name) for name in images]
        inputs.videos_left_out += len(videos)
    elif videos:
        inputs.videos += [Video(storage.join(typed, name), name) for name in videos]
    else:
        raise bad_input(typed, "there are no images in this folder", "Give images, videos or their folder.")


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))
