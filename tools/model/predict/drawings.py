"""Copies of the inputs with the answers drawn on them."""

import io
import os

from PIL import Image

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.tools.model.predict.inputs import ImageFile, Inputs, Video

JPEG_QUALITY = 90
LONGEST_JPEG_SIDE = 65_500
MARK = "Drawn by Shardline, which may replace this file"  # a drawing's comment
HEADER_BYTES = 4096  # the comment is among these, in a JPEG and in an MP4


def drawing_paths(inputs: Inputs, folder: str) -> dict[str, str]:
    """Where each input's drawing goes, by the input's path. It replaces no file but an earlier drawing."""
    sources: list[ImageFile | Video] = [*inputs.images, *inputs.videos]
    originals = {os.path.realpath(storage.absolute(source.path)) for source in sources if source.is_file}
    paths: dict[str, str] = {}
    taken = set()  # in lower case, as some disks compare names
    for source in sources:
        if source.path in paths:  # it was given twice
            continue
        same_name = storage.join(folder, source.name)
        stem, suffix = os.path.splitext(same_name)
        suffixes = (".mp4",) if isinstance(source, Video) else (".jpg", ".jpeg")
        path = same_name if suffix.lower() in suffixes else stem + suffixes[0]
        number = 1
        while path.lower() in taken or not _may_write(path):
            number += 1
            path = f"{stem}-{number}{suffixes[0]}"
        if os.path.realpath(same_name) in originals or os.path.realpath(path) in originals:
            raise bad_input(folder, "the drawings would land among the inputs", "Give --draw a folder of its own.")
        paths[source.path] = path
        taken.add(path.lower())
    return paths


def _may_write(path: str) -> bool:
    if not storage.is_file(path):
        return not os.path.lexists(path)  # a folder, or a link to a disk that is not there
    try:
        with storage.open_read(path) as file:
            return MARK.encode() in file.read(HEADER_BYTES)
    except PermissionError:
        return False


def as_jpeg(image: Image.Image, comment: str = "") -> bytes:
    image.thumbnail((LONGEST_JPEG_SIDE, LONGEST_JPEG_SIDE))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=JPEG_QUALITY, subsampling=0, comment=comment)
    return jpeg.getvalue()
