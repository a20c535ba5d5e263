"""The image files that `convert` writes: upright, in JPEG or PNG, and under names that no other shares."""

import io
import posixpath
from collections import Counter

from shardline.core.data.dataset import Example
from shardline.core.data.originals import read_verified
from shardline.core.images import IMAGE_SUFFIXES, decode_upright, for_tensorflow, open_image
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.folders import folder_name

_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "HEIF", "AVIF")
_SUFFIXES = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",)}


def unique_stems(names: list[str]) -> dict[str, str]:
    """A file name without suffix for each image. Other tools want one flat folder, so namesakes take on their path."""
    stems = {name: _fit_stem(posixpath.basename(name)) for name in names}
    uses = Counter(map(_key, stems.values()))
    taken = {key for key, count in uses.items() if count == 1}
    for name, stem in stems.items():
        if uses[_key(stem)] == 1:
            continue
        with_path = _fit_stem(name.replace("/", "_"))
        stems[name] = with_path
        number = 1
        while _key(stems[name]) in taken:
            number += 1
            stems[name] = f"{with_path}_{number}"
        taken.add(_key(stems[name]))
    return stems


def _fit_stem(file: str) -> str:
    stem = without_suffix(file) if file.lower().endswith(IMAGE_SUFFIXES) else file
    return folder_name(stem.strip())


def _key(stem: str) -> str:
    """The same for all stems that a reader or a file system would confuse."""
    return stem_of(f"{stem}.jpg")


def upright_file(example: Example) -> tuple[bytes, str]:
    """The image and its suffix. A file that every tool shows alike is left as it is, and a lossless one stays so."""
    original = read_verified(example)
    content = for_tensorflow(original, example.white_level)
    if content is not original and open_image(original).format not in _LOSSY_FORMATS:
        buffer = io.BytesIO()
        decode_upright(original, white_level=example.white_level).save(buffer, "PNG", compress_level=3)
        content = buffer.getvalue()
    suffixes = _SUFFIXES[open_image(content).format or ""]
    own_suffix = posixpath.splitext(example.name)[1].lower()
    return content, own_suffix if own_suffix in suffixes else suffixes[0]
