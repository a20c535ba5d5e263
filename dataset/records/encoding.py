"""One example as a tf.train.Example: its image, and the fields that its task gives."""

import hashlib
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardline.core import storage
from shardline.core.data.dataset import Example, TaskName
from shardline.core.data.label_map import LabelMap
from shardline.core.data.originals import read_verified
from shardline.core.data.tfrecord import bytes_feature, int_feature, serialize_example
from shardline.core.errors import ShardlineError
from shardline.core.images import JPEG_QUALITY, Size, UnreadableImage, decode_upright, for_tensorflow
from shardline.core.parallel.overlap import in_threads
from shardline.core.process import borrowed_environment
from shardline.models.sizing import Resize
from shardline.tasks import TASKS

with borrowed_environment(dict(os.environ)):  # the import sets variables
    import cv2

_CHECKSUM_BYTES = 4
_FULL_COLOUR = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


@dataclass(frozen=True)
class Encoder:
    labels: LabelMap
    resize: Resize | None = None  # None keeps the full size
    cache: str | None = None  # a folder of resized images, so that new data costs only its own share
    exact: frozenset[str] = frozenset()  # the names of the images that keep the very pixels that are served

    def size_of(self, example: Example) -> tuple[int, int]:
        return self.resize.of(example.height, example.width) if self.resize else (example.height, example.width)

    def encode(self, task: TaskName, example: Example) -> tuple[bytes, bool]:
        """The record, and whether its image came from the cache."""
        try:
            content, cached = self._image_bytes(example)
        except UnreadableImage as error:  # it has passed the checks, so the file is not to blame
            raise ShardlineError(f"{example.name}: {error}. Run again with more free memory.") from error
        return serialize_record(task, example, content, self.size_of(example), self.labels), cached

    def _image_bytes(self, example: Example) -> tuple[bytes, bool]:
        if not self.resize:
            return for_tensorflow(read_verified(example), example.white_level), False
        height, width = self.size_of(example)
        variant = f"{height}x{width}"
        if example.name in self.exact:
            return cached_or_made(self.cache, example, variant, lambda: _as_served(example, height, width), "png")
        return cached_or_made(self.cache, example, variant, lambda: _resized(example, height, width))


def serialize_record(task: TaskName, example: Example, content: bytes, size: Size, labels: LabelMap) -> bytes:
    """`content` is the encoded image, and `size` its height and width."""
    source_id = int(hashlib.sha256(example.name.encode(errors="replace")).hexdigest()[:12], 16)
    features = {
        "image/encoded": bytes_feature([content]),
        "image/format": bytes_feature(["png" if content.startswith(b"\x89PNG") else "jpeg"]),
        "image/filename": bytes_feature([example.name]),
        "image/source_id": bytes_feature([str(source_id)]),  # Model Garden needs a number here
        "image/height": int_feature([size[0]]),
        "image/width": int_feature([size[1]]),
    }
    return serialize_example(features | TASKS[task].label_rules.record_fields(example.instances, labels))


def cached_or_made(
    cache: str | None, example: Example, variant: str, make: Callable[[], bytes], suffix: str = "jpg"
) -> tuple[bytes, bool]:
    """One variant of an image, encoded, and whether it came from the cache."""
    if not cache:
        return make(), False
    if example.white_level:
        variant += f"-white-{example.white_level}"
    location = storage.join(cache, example.md5[:2], f"{example.md5}-{variant}.{suffix}")
    cached = _read_cached(location)
    if cached is not None:
        return cached, True
    content = make()
    storage.write_bytes(location, content + _checksum(content))
    return content, False


def _resized(example: Example, height: int, width: int) -> bytes:
    image = decode_upright(read_verified(example), (height, width), example.white_level)
    return resized_jpeg(image, (height, width))


def resized_jpeg(image: Image.Image, size: Size) -> bytes:
    """OpenCV gives the bytes of `encode_jpeg`, which holds the interpreter's lock for an eighth of a photo's time."""
    resized = image.resize(size[::-1], Image.Resampling.BILINEAR)
    blue_first = np.frombuffer(resized.tobytes("raw", "BGR"), np.uint8).reshape(*size, 3)
    _, jpeg = cv2.imencode(".jpg", blue_first, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY, *_FULL_COLOUR))
    return jpeg.tobytes()


def _as_served(example: Example, height: int, width: int) -> bytes:
    """As the SavedModel resizes: from the full image, in floats, with one rounding. A PNG then loses nothing.

    `_resized` is faster, and a level or two off. Training does not notice that, but the score of a small split does.
    """
    image = decode_upright(read_verified(example), white_level=example.white_level)
    channels = [band.convert("F").resize((width, height), Image.Resampling.BILINEAR) for band in image.split()]
    blue_first = np.dstack([np.asarray(channel).round().astype(np.uint8) for channel in reversed(channels)])
    _, png = cv2.imencode(".png", blue_first)  # in half of Pillow's time
    return png.tobytes()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def damaged_images(cache: str) -> list[str]:
    """The locations of the cached images that do not end in their checksum."""
    files = [storage.join(cache, file.name) for file in storage.list_files(cache) if not file.name.endswith(".partial")]
    are_sound = in_threads(lambda file: _read_cached(file) is not None, files, storage.is_remote(cache))
    return [file for file, is_sound in zip(files, are_sound, strict=True) if not is_sound]


def _read_cached(location: str) -> bytes | None:
    """None where the file is missing, or does not end in its checksum."""
    try:
        stored = storage.read_bytes(location)
    except FileNotFoundError:
        return None
    content = stored[:-_CHECKSUM_BYTES]
    return content if stored[-_CHECKSUM_BYTES:] == _checksum(content) else None
