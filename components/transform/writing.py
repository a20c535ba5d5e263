"""Fill Transform's artifact: the shards, and the lists that later stages need beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from shardline.components.base.stage import Stage
from shardline.core import storage
from shardline.core.data.dataset import Dataset, Example, write_examples
from shardline.core.data.label_map import format_label_map
from shardline.core.images import Size
from shardline.core.parallel.beam import on_cluster
from shardline.core.parallel.processes import processes_for
from shardline.dataset.checks.small_boxes import small_box_findings
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Shard, Written, plan_splits, write_shards
from shardline.dataset.records.tile_shards import TileEncoder, plan_tile_shards, write_tile_shards
from shardline.dataset.records.tiles import cut_tiles
from shardline.models.lineage import write_hashes
from shardline.models.sizing import resize_for
from shardline.models.statistics import statistics_of, statistics_of_tiles
from shardline.models.tiling import Tiling
from shardline.store.manifests import EXAMPLES_FILE, MOST_EVAL_IMAGES, TRAIN_HASHES, Examples, Records, Split


def write_records(stage: Stage, dataset: Dataset, image_size: Size, tiling: Tiling | None, folder: str) -> Records:
    examples = stage.input(Examples)
    if tiling:
        shards, results = _write_tiles(stage, dataset, image_size, tiling, folder)
        tiles = [example for shard in shards for example in shard.examples]
        statistics = statistics_of_tiles(dataset, tiles, image_size, tiling)
    else:
        shards, results = _write_images(stage, dataset, image_size, folder)
        statistics = statistics_of(dataset, image_size)
    _write_lists(dataset, shards, folder)

    splits = {name: Split(images=0, bytes=0, shards=[]) for name in examples.summary.splits}
    for shard, result in zip(shards, results, strict=True):
        split = splits[shard.examples[0].split]
        split.images += result.images
        split.bytes += result.bytes
        split.shards.append(shard.location.removeprefix(f"{folder}/"))
    return Records(
        fingerprint=examples.fingerprint,
        task=dataset.task,
        labels=examples.labels,
        image_size=image_size,
        tiling=tiling,
        white_level=dataset.white_level,
        statistics=statistics,
        splits=splits,
        resized=sum(result.images - result.from_cache for result in results),
        findings=small_box_findings(dataset, image_size, tiling),
    )


def _write_images(stage: Stage, dataset: Dataset, size: Size, folder: str) -> tuple[Sequence[Shard], list[Written]]:
    encoder = Encoder(dataset.labels, resize_for(dataset.task, size), stage.request.root.cache("resized"))
    shards = plan_splits(dataset, folder, encoder)
    scored_in_training = islice(_eval_in_record_order(shards), MOST_EVAL_IMAGES)
    encoder = replace(encoder, exact=frozenset(example.name for example in scored_in_training))
    return shards, write_shards(shards, encoder, stage.progress, _processes(dataset, folder))


def _processes(dataset: Dataset, folder: str) -> int:
    """0 where the work waits for a bucket, or where each would have to unpack the same record files."""
    count = 0 if on_cluster() or storage.is_remote(folder) else processes_for(len(dataset.examples))
    if count and any(example.source.remote or example.source.feature for example in dataset.examples):
        return 0
    return count


def _write_tiles(
    stage: Stage, dataset: Dataset, size: Size, tiling: Tiling, folder: str
) -> tuple[Sequence[Shard], list[Written]]:
    encoder = TileEncoder(dataset.labels, tiling, size, stage.request.root.cache("resized"))
    shards = []
    for split in stage.input(Examples).summary.splits:
        shards += plan_tile_shards(cut_tiles(dataset.split(split), tiling), folder, encoder)
    return shards, write_tile_shards(shards, encoder, stage.progress)


def _eval_in_record_order(shards: Sequence[Shard]) -> Iterator[Example]:
    for shard in shards:
        if shard.examples[0].split == "eval":
            yield from shard.examples


def _write_lists(dataset: Dataset, shards: Sequence[Shard], folder: str) -> None:
    write_examples(storage.join(folder, EXAMPLES_FILE), _eval_in_record_order(shards))
    looks = {example.md5: example.look for example in dataset.examples if example.split == "train"}
    write_hashes(storage.join(folder, TRAIN_HASHES), looks)
    storage.write_bytes(storage.join(folder, "label_map.pbtxt"), format_label_map(dataset.labels).encode())
