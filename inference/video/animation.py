"""Read an animated GIF, PNG, WebP or AVIF with Pillow, so that a frame has the pixels that a still image would."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from PIL import Image, ImageSequence

from shardline.core.images import UnreadableImage, open_image, pixels_of
from shardline.core.images.opening import damage_explained
from shardline.inference.video.frames import Frame
from shardline.inference.video.recording import MAX_FRAME_PIXELS, Recording

ANIMATION_SUFFIXES = (".gif", ".png", ".apng", ".webp", ".avif")
USUAL_MILLISECONDS = 100  # for which browsers show a frame that states no duration

# The further images of a TIFF, a JPEG or a HEIC are pages and previews, not frames.
_MAY_BE_ANIMATED = re.compile(rb"GIF8|\x89PNG.*acTL|RIFF....WEBP.*ANIM|....ftyp.{0,64}avis", re.DOTALL)
_HEADER_BYTES = 65_536


def open_animation(file: IO[bytes]) -> Image.Image | None:
    """None for a still image and any other file. Of those, mostly only the header is read."""
    header = file.read(_HEADER_BYTES)
    if not _MAY_BE_ANIMATED.match(header):
        return None
    try:
        image = open_image(header + file.read())
        with damage_explained():
            return image if getattr(image, "is_animated", False) else None
    except UnreadableImage:
        return None


class Animation(Recording):
    def __init__(self, name: str, image: Image.Image, cleanup: ExitStack) -> None:
        super().__init__(name, cleanup)
        self._image = image

    def frames(self) -> Iterator[Frame]:
        image = self._image
        first = int(image.info.get("default_image", 0))  # a PNG may begin with a still for viewers that cannot play it
        milliseconds = 0.0
        try:
            with damage_explained():
                for index, frame in enumerate(ImageSequence.Iterator(image), -first):
                    if frame.width * frame.height > MAX_FRAME_PIXELS:
                        raise UnreadableImage("too large")
                    if index >= 0:
                        yield Frame(index, milliseconds / 1000, pixels_of(frame, None))
                        milliseconds += frame.info.get("duration") or USUAL_MILLISECONDS
        except UnreadableImage:
            self._damaged = True
