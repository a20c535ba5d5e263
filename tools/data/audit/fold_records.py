"""Write a data set's folds as records. They hold the pixels of a run's train records, and so share its features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardline.core import storage
from shardline.core.data.dataset import Dataset, Example
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Written, plan_splits, write_shards
from shardline.dataset.records.tile_shards import TileEncoder, plan_tile_shards, write_tile_shards
from shardline.dataset.records.tiles import Tile, cut_tiles
from shardline.models.sizing import resize_for
from shardline.models.statistics import statistics_of, statistics_of_tiles
from shardline.models.tile_choice import choose_input
from shardline.models.tiling import Window
from shardline.store.manifests import Records, Split
from shardline.store.root import Root
from shardline.tools.data.audit.folds import deal_folds

FOLDS = 3  # each costs a detector's training


class FoldRecords(Records):
    """Records that are no artifact of the root: their shards have absolute locations."""

    def shards(self, root: Root, split: str) -> list[str]:
        return self.splits[split].shards


@dataclass(frozen=True)
class Fold:
    records: FoldRecords  # "eval" holds the fold, and "train" all the others
    tiles: list[Tile]  # in the order of the eval records. Without a tiling, each is a whole image


@dataclass(frozen=True)
class _Part:
    """The records of one fold's own images."""

    tiles: list[Tile]
    to_judge: list[Written]
    to_train: list[Written]


def write_folds(
    dataset: Dataset, unlabelled: list[Example], settings: Settings, root: Root, folder: str, progress: Progress
) -> list[Fold]:
    """The `unlabelled` images are judged with the last fold, and nothing learns from them."""
    common = _without_splits(dataset, settings)
    write = _write_tiles if common.tiling else _write_images

    def part_of(examples: list[Example], name: str) -> _Part:
        own_folder = storage.join(folder, name)
        return write(replace(dataset, examples=examples), common, root.cache("resized"), own_folder, progress)

    numbers = deal_folds(dataset.examples, FOLDS)
    parts = []
    for number in sorted(set(numbers)):
        examples = [example for example, fold in zip(dataset.examples, numbers, strict=True) if fold == number]
        parts.append(part_of(examples, str(number)))
    if unlabelled:
        last, added = parts[-1], part_of(unlabelled, "unlabelled")
        parts[-1] = _Part(last.tiles + added.tiles, last.to_judge + added.to_judge, last.to_train)

    folds = []
    for part in parts:
        others = [written for other in parts if other is not part for written in other.to_train]
        splits = {"train": _split(others), "eval": _split(part.to_judge)}
        folds.append(Fold(common.model_copy(update={"splits": splits}), part.tiles))
    return folds


def _without_splits(dataset: Dataset, settings: Settings) -> FoldRecords:
    """The size, the tiling and the statistics are those that a run would find."""
    size, tiling = choose_input(dataset, settings)
    if tiling:
        tiles = [tile.example for tile in cut_tiles(dataset.examples, tiling)]
        statistics = statistics_of_tiles(dataset, tiles, size, tiling)
    else:
        statistics = statistics_of(dataset, size)
    return FoldRecords(
        task=dataset.task,
        labels=dict(dataset.labels),
        image_size=size,
        tiling=tiling,
        white_level=dataset.white_level,
        statistics=statistics,
        splits={},
        resized=0,
        findings=[],
    )


def _write_images(fold: Dataset, records: Records, cache: str, folder: str, progress: Progress) -> _Part:
    encoder = Encoder(fold.labels, resize_for(fold.task, records.image_size), cache)
    shards = plan_splits(fold, folder, encoder)
    examples = [example for shard in shards for example in shard.examples]
    tiles = [Tile(example, Window(0, 0, example.height, example.width), example) for example in examples]
    written = write_shards(shards, encoder, progress)
    return _Part(tiles, to_judge=written, to_train=written)


def _write_tiles(fold: Dataset, records: Records, cache: str, folder: str, progress: Progress) -> _Part:
    """Training leaves out most empty tiles, but they are where a box may be missing."""
    assert records.tiling
    encoder = TileEncoder(fold.labels, records.tiling, records.image_size, cache)
    to_judge = plan_tile_shards(cut_tiles(_in_split(fold.examples, "eval"), records.tiling), folder, encoder)
    to_train = plan_tile_shards(cut_tiles(_in_split(fold.examples, "train"), records.tiling), folder, encoder)
    tiles = [tile for shard in to_judge for tile in shard.tiles]
    return _Part(tiles, write_tile_shards(to_judge, encoder, progress), write_tile_shards(to_train, encoder, progress))


def _in_split(examples: Sequence[Example], split: str) -> list[Example]:
    return [example._replace(split=split) for example in examples]


def _split(shards: list[Written]) -> Split:
    return Split(
        images=sum(shard.images for shard in shards),
        bytes=sum(shard.bytes for shard in shards),
        shards=[shard.location for shard in shards],
    )
