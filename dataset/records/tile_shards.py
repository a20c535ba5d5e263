"""Deal tiles to shards, and write each shard in a Beam step. An image's tiles share a shard, so it is decoded once."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

from PIL import Image

from shardline.core import storage
from shardline.core.data.label_map import LabelMap
from shardline.core.data.originals import read_verified
from shardline.core.data.tfrecord import frame
from shardline.core.images import Size, decode_upright
from shardline.core.parallel.overlap import in_threads
from shardline.core.progress import Progress
from shardline.dataset.records.encoding import cached_or_made, resized_jpeg, serialize_record
from shardline.dataset.records.shards import (
    JPEG_BYTES_PER_PIXEL,
    Shard,
    Written,
    map_shards,
    shard_count,
    shard_locations,
    shuffle_key,
)
from shardline.dataset.records.tiles import Tile
from shardline.models.tiling import Tiling


@dataclass(frozen=True)
class TileShard(Shard):
    tiles: list[Tile]  # in the order of `examples`


@dataclass(frozen=True)
class TileEncoder:
    labels: LabelMap
    tiling: Tiling
    input_size: Size
    cache: str | None = None  # a folder of resized images, so that new data costs only its own share

    def size_of(self, tile: Tile) -> Size:
        return self.tiling.extent(tile.window, self.input_size)

    def images(self, tiles: list[Tile]) -> list[tuple[bytes, bool]]:
        """For the tiles of one image: each as a JPEG, and whether that came from the cache."""
        original = tiles[0].original

        @cache
        def decoded() -> Image.Image:
            return decode_upright(read_verified(original), white_level=original.white_level)

        def cut(tile: Tile) -> bytes:
            top, left, height, width = tile.window
            part = decoded().crop((left, top, left + width, top + height))
            return resized_jpeg(part, self.size_of(tile))

        images = []
        for tile in tiles:
            variant = "-".join(map(str, [*tile.window, *self.size_of(tile)]))
            images.append(cached_or_made(self.cache, original, variant, partial(cut, tile)))
        return images


def by_original(tiles: list[Tile]) -> list[list[Tile]]:
    """A list of tiles for each image."""
    groups = defaultdict(list)
    for tile in tiles:
        groups[tile.original.name].append(tile)
    return list(groups.values())


def plan_tile_shards(tiles: list[Tile], folder: str, encoder: TileEncoder) -> list[TileShard]:
    """The shards of one split, in `folder/Split-<name>/`."""
    groups = by_original(tiles)
    pixels = sum(math.prod(encoder.size_of(tile)) for tile in tiles)
    count = min(shard_count(pixels * JPEG_BYTES_PER_PIXEL), len(groups))
    shards = []
    for number, location in enumerate(shard_locations(folder, tiles[0].example.split, count)):
        dealt = [tile for group in groups[number::count] for tile in group]
        dealt.sort(key=lambda tile: shuffle_key(tile.example))
        shards.append(TileShard(location, [tile.example for tile in dealt], dealt))
    return shards


def write_tile_shards(shards: list[TileShard], encoder: TileEncoder, progress: Progress) -> list[Written]:
    progress.start("writing records", sum(len(shard.tiles) for shard in shards), "tiles")
    return map_shards(partial(_write_shard, encoder), shards, progress)


def _write_shard(encoder: TileEncoder, shard: TileShard, progress: Progress) -> Written:
    """The shard's JPEGs are held in memory, since they are cut image by image and written shuffled."""
    groups = by_original(shard.tiles)
    images: dict[str, tuple[bytes, bool]] = {}
    for group, encoded in zip(groups, in_threads(encoder.images, groups), strict=True):
        images.update(zip((tile.example.name for tile in group), encoded, strict=True))
        progress.advance(len(group))

    size = 0
    with storage.open_write(shard.location) as file:
        for tile in shard.tiles:
            content, _ = images[tile.example.name]
            record = serialize_record(shard.task, tile.example, content, encoder.size_of(tile), encoder.labels)
            size += file.write(frame(record))
    from_cache = sum(cached for _, cached in images.values())
    return Written(shard.location, len(shard.tiles), from_cache, size)
