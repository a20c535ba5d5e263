"""Open every picture once, in a Beam step, and remember what was found under its MD5."""

import base64
import hashlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from PIL import Image

from shardline.core import storage
from shardline.core.data.sources import READ_ERRORS, Source, read_source
from shardline.core.parallel.beam import in_threads, map_bundles, on_cluster
from shardline.core.progress import Progress
from shardline.vision.images import UnreadableImage, load_upright, open_image, orientation_of

THUMBNAIL_SIDE = 12
_BUNDLE = 1000
_HASH_BATCH = 32  # small files hash faster than a thread can be handed one
_PACK_PREFIX = "checks-v1-"  # a new version of the checks starts a new cache
_MOST_PACKS = 16


class ImageFacts(NamedTuple):
    md5: str
    fault: str = ""  # why it cannot be used
    height: int = 0  # upright
    width: int = 0
    orientation: int = 1
    format: str = ""
    mode: str = ""
    thumbnail: bytes = b""  # RGB, for finding near copies


def inspect_images(
    sources: Sequence[Source], progress: Progress, cache: str | None, md5s: Mapping[str, str]
) -> list[ImageFacts]:
    """`md5s` has the hashes that are known without reading, by location."""
    packs = (
        [storage.join(cache, name) for name in storage.children(cache) if name.startswith(_PACK_PREFIX)]
        if cache
        else []
    )
    known: list[ImageFacts | None] = [None] * len(sources)
    if packs:
        hashes = _hash_all(sources, progress, md5s)
        wanted = set(hashes)
        cached = {facts.md5: facts for pack in packs for facts in _read_pack(pack) if facts.md5 in wanted}
        known = [cached.get(md5) for md5 in hashes]
    new = [source for source, facts in zip(sources, known, strict=True) if facts is None]
    if new:
        progress.start("checking images", len(new))
    bundles = [new[start : start + _BUNDLE] for start in range(0, len(new), _BUNDLE)]
    fresh = [facts for bundle in map_bundles("CheckImages", _inspect_bundle, bundles, progress) for facts in bundle]
    if cache and any(facts.md5 for facts in fresh):
        _write_pack(cache, [facts for facts in fresh if facts.md5], packs if len(packs) >= _MOST_PACKS else [])
    remaining = iter(fresh)
    return [facts or next(remaining) for facts in known]


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _hash_all(sources: Sequence[Source], progress: Progress, md5s: Mapping[str, str]) -> list[str]:
    read_here = not on_cluster()  # there, a picture with no listed hash is left to the workers, as if it were new

    def hash_batch(start: int) -> list[str]:
        hashes = []
        for source in sources[start : start + _HASH_BATCH]:
            listed = "" if source.member or source.feature else md5s.get(source.location, "")
            try:
                hashes.append(listed or (_md5(read_source(source)) if read_here else ""))
            except READ_ERRORS:
                hashes.append("")  # the check meets the same error and reports it
        progress.advance(len(hashes))
        return hashes

    progress.start("looking for changes", len(sources))
    return [md5 for batch in in_threads(hash_batch, range(0, len(sources), _HASH_BATCH)) for md5 in batch]


def _inspect_bundle(sources: list[Source], progress: Progress) -> list[ImageFacts]:
    results = []
    for facts in in_threads(_inspect, sources, sources[0].remote):
        results.append(facts)
        progress.advance()
    return results


def _inspect(source: Source) -> ImageFacts:
    try:
        content = read_source(source)
    except READ_ERRORS as error:
        return ImageFacts("", f"the file cannot be read ({getattr(error, 'strerror', None) or error})")
    try:
        image = open_image(content)
        (width, height), mode = image.size, image.mode
        upright = load_upright(image, at_least=(6 * THUMBNAIL_SIDE, 6 * THUMBNAIL_SIDE))
    except UnreadableImage as error:
        return ImageFacts(_md5(content), str(error))
    # `upright` may be this very image with its metadata cleared, so ask a fresh one.
    orientation = 1 if upright is image else orientation_of(open_image(content))
    if orientation >= 5:
        height, width = width, height
    thumbnail = upright.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.HAMMING).tobytes()
    return ImageFacts(_md5(content), "", height, width, orientation, image.format or "", mode, thumbnail)


def _line(facts: ImageFacts) -> bytes:
    content = json.dumps([*facts[:-1], base64.b64encode(facts.thumbnail).decode()]).encode()
    return _md5(content).encode() + content + b"\n"


def _read_pack(location: str) -> Iterator[ImageFacts]:
    """Each line carries its own checksum, so damage costs only a second look at those pictures."""
    try:
        with storage.open_read(location) as file:
            for line in file:
                if _md5(content := line[32:].rstrip()).encode() == line[:32]:
                    md5, fault, height, width, orientation, kind, mode, thumbnail = json.loads(content)
                    kind, mode = sys.intern(kind), sys.intern(mode)
                    yield ImageFacts(md5, fault, height, width, orientation, kind, mode, base64.b64decode(thumbnail))
    except OSError:  # another run has just merged it away
        return


def _write_pack(cache: str, fresh: list[ImageFacts], merged: list[str]) -> None:
    name = _PACK_PREFIX + _md5("".join([*merged, *(facts.md5 for facts in fresh)]).encode())
    with storage.open_write(storage.join(cache, name)) as file:
        file.writelines(map(_line, fresh))
        for pack in merged:
            file.writelines(map(_line, _read_pack(pack)))
    for pack in merged:
        storage.remove(pack)
