"""Fill Transform's artifact: the shards, and the lists that later stages need beside them."""

from shardline.components.base.stage import Stage
from shardline.core import storage
from shardline.core.data.dataset import Dataset, write_examples
from shardline.core.data.label_map import format_label_map
from shardline.dataset.checks.small_boxes import small_box_findings
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Shard, plan_splits, write_shards
from shardline.store.manifests import EXAMPLES_FILE, TRAIN_HASHES, Examples, Records, Split
from shardline.vision.models.lineage import write_hashes
from shardline.vision.models.sizing import resize_for
from shardline.vision.models.statistics import statistics_of


def write_records(stage: Stage, dataset: Dataset, image_size: tuple[int, int], folder: str) -> Records:
    examples = stage.input(Examples)
    encoder = Encoder(dataset.labels, resize_for(dataset.task, image_size), stage.request.root.cache("resized"))
    shards = plan_splits(dataset, folder, encoder)
    results = write_shards(shards, encoder, stage.progress)
    _write_lists(dataset, shards, folder)

    splits = {name: Split(images=0, bytes=0, shards=[]) for name in examples.summary.splits}
    for shard, result in zip(shards, results, strict=True):
        split = splits[shard.examples[0].split]
        split.images += result.images
        split.bytes += result.bytes
        split.shards.append(shard.location.removeprefix(f"{folder}/"))
    return Records(
        task=dataset.task,
        labels=examples.labels,
        image_size=image_size,
        statistics=statistics_of(dataset, image_size),
        splits=splits,
        resized=sum(result.images - result.from_cache for result in results),
        findings=small_box_findings(dataset, image_size),
    )


def _write_lists(dataset: Dataset, shards: list[Shard], folder: str) -> None:
    in_record_order = [example for shard in shards for example in shard.examples]
    held_out = [example for example in in_record_order if example.split == "eval"]
    write_examples(storage.join(folder, EXAMPLES_FILE), held_out)
    write_hashes(storage.join(folder, TRAIN_HASHES), {example.md5 for example in dataset.split("train")})
    storage.write_bytes(storage.join(folder, "label_map.pbtxt"), format_label_map(dataset.labels).encode())
