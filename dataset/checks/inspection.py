"""Open every image once, in a Beam step, and remember what was found under its MD5.

The cache is a folder of packs: files with one line for each image, of which every run with new images adds one.
"""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from shardline.core import storage
from shardline.core.data.sources import READ_ERRORS, Source, read_source
from shardline.core.data.spool import Spool, selected
from shardline.core.images import UnreadableImage, load_upright, open_image, orientation_of
from shardline.core.images.depth import own_white_level
from shardline.core.images.opening import NO_MEMORY, is_fault_of_the_file
from shardline.core.parallel.beam import map_bundles, on_cluster
from shardline.core.parallel.overlap import in_threads
from shardline.core.progress import Progress
from shardline.dataset.checks.thumbnails import DECODED_SIDE, make_thumbnail

FIRST_TRANSPOSED_ORIENTATION = 5
_BUNDLE = 1000
_HASH_BATCH = 32  # small files hash faster than a thread can be handed one
_PACK_PREFIX = "checks-v4-"  # a new version of the checks starts a new cache
_OUTDATED_PREFIXES = ("checks-v1-", "checks-v2-", "checks-v3-")
_CLOSED_SUFFIX = ".closed"  # of a pack that ends in _LAST_LINE, so that a cut between two lines shows
_LAST_LINE = b"end\n"
_MOST_PACKS = 16  # at this many, they are merged into one
_MD5_DIGITS = 32


class ImageFacts(NamedTuple):
    md5: str
    fault: str = ""  # why it cannot be used
    height: int = 0  # upright
    width: int = 0
    orientation: int = 1  # as EXIF numbers them
    format: str = ""
    mode: str = ""
    white_level: float | None = None  # the least that it needs, if it has more than 8 bits
    thumbnail: bytes = b""  # for finding near copies and scenes

    @property
    def transposed(self) -> bool:
        """Whether the stored image has width and height the other way round."""
        return self.orientation >= FIRST_TRANSPOSED_ORIENTATION

    @property
    def lasting(self) -> bool:
        """Whether these follow from the file's content alone, and not from a lack of memory or a failed read."""
        return bool(self.md5) and is_fault_of_the_file(self.fault)


def inspect_images(
    sources: Sequence[Source], progress: Progress, cache: str | None, md5s: Mapping[str, str]
) -> Sequence[ImageFacts]:
    """The facts of each source. `md5s` has the hashes that are known without reading, by location."""
    spool: Spool[ImageFacts] = Spool()
    packs = _list_packs(cache) if cache else []
    known, damaged = _look_up(sources, packs, progress, md5s, spool)
    new_sources = [source for source, position in zip(sources, known, strict=True) if position is None]
    fresh = _inspect_all(new_sources, progress, spool)
    worth_keeping = selected(spool, (position for position in fresh if spool[position].lasting))
    if cache and (worth_keeping or damaged):
        _write_pack(cache, worth_keeping, packs if len(packs) >= _MOST_PACKS else damaged)
    remaining = iter(fresh)
    return selected(spool, (next(remaining) if position is None else position for position in known))


def damaged_packs(cache: str) -> list[str]:
    return [pack for pack in _list_packs(cache) if None in _read_lines(pack)]


def _list_packs(cache: str, prefix: str | tuple[str, ...] = _PACK_PREFIX) -> list[str]:
    return [storage.join(cache, name) for name in storage.children(cache) if name.startswith(prefix)]


def _look_up(
    sources: Sequence[Source], packs: list[str], progress: Progress, md5s: Mapping[str, str], spool: Spool[ImageFacts]
) -> tuple[list[int | None], list[str]]:
    """The position in `spool` of each source's cached facts, or None for a new one; and the packs that are damaged."""
    if not packs:
        return [None] * len(sources), []
    hashes = _hash_all(sources, progress, md5s)
    wanted = set(hashes)
    cached: dict[str, int] = {}
    damaged = set()
    for pack in packs:
        for facts in _read_lines(pack):
            if facts is None:
                damaged.add(pack)
            elif facts.md5 in wanted and facts.lasting:  # an earlier release kept every fault
                cached[facts.md5] = spool.add(facts)
    for pack in sorted(damaged):
        progress.note(f"warning: {pack} is damaged, so some images are checked again")
    return [cached.get(md5) for md5 in hashes], sorted(damaged)


def _inspect_all(sources: list[Source], progress: Progress, spool: Spool[ImageFacts]) -> list[int]:
    """The position in `spool` of each source's facts."""
    if sources:
        progress.start("checking images", len(sources))
    bundles = [sources[start : start + _BUNDLE] for start in range(0, len(sources), _BUNDLE)]

    def inspect_here(bundle: list[Source], progress: Progress) -> list[int]:
        return list(map(spool.add, _inspect_bundle(bundle, progress)))

    if on_cluster():  # its workers cannot reach the spool
        return list(map(spool.add, chain(*map_bundles("CheckImages", _inspect_bundle, bundles, progress))))
    return list(chain(*map_bundles("CheckImages", inspect_here, bundles, progress)))


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _hash_all(sources: Sequence[Source], progress: Progress, md5s: Mapping[str, str]) -> list[str]:
    read_here = not on_cluster()  # there, an image with no listed hash is left to the workers, as if it were new

    def hash_of(source: Source) -> str:
        is_whole_file = not source.member and not source.feature
        if is_whole_file and md5s.get(source.location):
            return md5s[source.location]
        if not read_here:
            return ""
        try:
            return _md5(read_source(source))
        except (*READ_ERRORS, MemoryError):
            return ""  # the check meets the same error and reports it

    def hash_batch(start: int) -> list[str]:
        hashes = [hash_of(source) for source in sources[start : start + _HASH_BATCH]]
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
    except MemoryError:
        return ImageFacts("", NO_MEMORY)
    try:
        return _facts_of(content)
    except UnreadableImage as error:
        return ImageFacts(_md5(content), str(error))
    except MemoryError:
        return ImageFacts(_md5(content), NO_MEMORY)


def _facts_of(content: bytes) -> ImageFacts:
    image = open_image(content)
    width, height = image.size
    mode = image.mode
    white_level = own_white_level(image)
    upright = load_upright(image, (DECODED_SIDE, DECODED_SIDE), white_level)
    # `upright` may be this very image with its metadata cleared, so ask a fresh one.
    orientation = 1 if upright is image else orientation_of(open_image(content))
    if orientation >= FIRST_TRANSPOSED_ORIENTATION:
        height, width = width, height
    thumbnail = make_thumbnail(upright)
    return ImageFacts(_md5(content), "", height, width, orientation, image.format or "", mode, white_level, thumbnail)


def _line(facts: ImageFacts) -> bytes:
    *fields, thumbnail = facts
    content = json.dumps([*fields, base64.b64encode(thumbnail).decode()]).encode()
    return _md5(content).encode() + content + b"\n"


def _parse_facts(content: bytes) -> ImageFacts:
    *fields, thumbnail = json.loads(content)
    return ImageFacts._make([*fields, base64.b64decode(thumbnail)])


def _read_lines(pack: str) -> Iterator[ImageFacts | None]:
    """None for a damaged line. Each carries its own checksum, so damage costs only a second look at those images."""
    try:
        with storage.open_read(pack) as file:
            for line in file:
                if line == _LAST_LINE:
                    return
                checksum = line[:_MD5_DIGITS]
                content = line[_MD5_DIGITS:].rstrip()
                yield _parse_facts(content) if _md5(content).encode() == checksum else None
            if pack.endswith(_CLOSED_SUFFIX):
                yield None
    except OSError:  # another run has just merged it away
        return


def _write_pack(cache: str, fresh: Sequence[ImageFacts], merged: list[str]) -> None:
    """Write one pack with the fresh facts and all of the `merged` packs. Remove those, and any outdated ones."""
    name = _PACK_PREFIX + _md5("".join([*merged, *(facts.md5 for facts in fresh)]).encode())
    with storage.open_write(storage.join(cache, name + _CLOSED_SUFFIX)) as file:
        file.writelines(map(_line, fresh))
        for pack in merged:
            file.writelines(_line(facts) for facts in _read_lines(pack) if facts)
        file.write(_LAST_LINE)
    for pack in merged + _list_packs(cache, _OUTDATED_PREFIXES):
        storage.remove(pack)
