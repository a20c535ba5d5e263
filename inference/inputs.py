"""The kinds of image that `Model.predict` takes, and how each becomes upright 8-bit RGB."""

import io
import os
import threading
from collections.abc import Sequence
from itertools import compress

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.images import IMAGE_SUFFIXES, MAX_PIXELS, MAX_SIDE, UnreadableImage, decode_pixels, pixels_of
from shardline.core.images.depth import scaled_to_eight_bits, white_level_for
from shardline.core.parallel.overlap import map_ahead
from shardline.inference.unreadable import UnreadableInput
from shardline.inference.video.animation import ANIMATION_SUFFIXES, open_animation
from shardline.inference.video.kinds import VIDEO_SUFFIXES, is_video, refuse_stream

ImageInput = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray

HEADERS_AT_ONCE = 16  # in a bucket, each takes a request

_KINDS = "Give a path, an image file's bytes, a PIL image or an RGB array, or a list of them."
_OR_STREAM = "A video file or a camera goes to `model.stream`."
_pil_lock = threading.Lock()  # a PIL image loads its file on first use, and a list may hold one image twice


def list_folder(typed: str, exclude: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The images and the videos anywhere below a folder, by their path in it, except in the folders to `exclude`."""
    folder = storage.absolute(typed)
    names = [file.name for file in storage.list_files(folder, exclude) if "/." not in f"/{file.name}"]  # not hidden
    candidates = [name for name in names if name.lower().endswith(VIDEO_SUFFIXES + ANIMATION_SUFFIXES)]
    paths = [storage.join(folder, name) for name in candidates]
    videos = list(compress(candidates, map_ahead(is_video, paths, threads=HEADERS_AT_ONCE, ahead=HEADERS_AT_ONCE)))
    images = sorted({name for name in names if name.lower().endswith(IMAGE_SUFFIXES)}.difference(videos))
    if not images and not videos:
        raise bad_input(typed, "there are no images in this folder", "Give images, videos or their folder.")
    return images, videos


def path_of(image: ImageInput) -> str | None:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else None


def read_pixels(image: ImageInput, white_level: float | None, name: str = "the image") -> np.ndarray:
    """uint8 of shape H×W×3. `name` stands for the image in an error, unless it has a path."""
    if isinstance(image, str | os.PathLike):
        name = os.fspath(image)
        image = _read_file(name)
    try:
        if isinstance(image, bytes | bytearray | memoryview):
            if open_animation(io.BytesIO(image)):
                raise _video_error(name)
            return decode_pixels(bytes(image), white_level)
        if isinstance(image, Image.Image):
            _check_size(image.height, image.width, name)
            with _pil_lock:
                return pixels_of(image, white_level)
    except UnreadableImage as error:
        fix = f"Give a whole image in a format that Shardline reads. {_OR_STREAM}"
        raise UnreadableInput(name, str(error), fix) from None
    if isinstance(image, np.ndarray):
        return _from_array(image, white_level, name)
    raise UnreadableInput(name, f"it is of type {type(image).__name__}", f"{_KINDS} {_OR_STREAM}")


def _video_error(name: str) -> UnreadableInput:
    return UnreadableInput(
        name, "this is a video", "Give its path to `model.stream`, which has a result for each frame."
    )


def _read_file(path: str) -> bytes:
    refuse_stream(path)
    if path.lower().endswith(VIDEO_SUFFIXES):
        raise _video_error(path)
    location = storage.absolute(path)
    try:
        return storage.read_bytes(location)
    except OSError as error:
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else f"it cannot be read ({error})"
        raise UnreadableInput(path, cause, "Give the path of an image file.") from None


def _from_array(array: np.ndarray, white_level: float | None, name: str) -> np.ndarray:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    has_colours = array.ndim == 3 and array.shape[2] in (3, 4)
    if array.ndim != 2 and not has_colours:
        fix = "Give an array of height × width × 3 in RGB order, or a list of them."
        raise UnreadableInput(name, f"the array has the shape {array.shape}", fix)
    _check_size(array.shape[0], array.shape[1], name)
    if array.dtype != np.uint8:
        array = _deep_array_in_eight_bits(array, white_level, name)
    if array.shape[2:] == (3,):
        return np.ascontiguousarray(array)
    return pixels_of(Image.fromarray(array), None)  # grey, or with transparency


def _deep_array_in_eight_bits(array: np.ndarray, white_level: float | None, name: str) -> np.ndarray:
    """Only a model that trained on deep images knows the range of any other type than uint16."""
    is_uint16 = array.dtype.kind == "u" and array.dtype.itemsize == 2
    has_known_range = is_uint16 or (white_level is not None and array.dtype.kind in "uif")
    if not has_known_range:
        raise UnreadableInput(name, f"the array holds {array.dtype}", "Give uint8 values from 0 to 255.")
    return scaled_to_eight_bits(array, white_level or white_level_for(array))


def _check_size(height: int, width: int, name: str) -> None:
    if not 0 < height * width <= MAX_PIXELS or max(height, width) > MAX_SIDE:
        fix = f"Give an image of 1 to {MAX_PIXELS:,} pixels, with no side over {MAX_SIDE:,}."
        raise UnreadableInput(name, f"it has {width}×{height} pixels", fix)
