from shardline.components.base.stage import Stage
from shardline.core import storage
from shardline.core.data.dataset import Dataset, write_examples
from shardline.core.data.label_map import format_label_map
from shardline.store.keys import records_key
from shardline.store.manifests import EXAMPLES_FILE, TRAIN_HASHES, Examples, Records, Split
from shardline.store.names import ChosenSize
from shardline.vision.models.lineage import write_hashes
from shardline.vision.models.sizing import choose_image_size, resize_for


def execute(stage: Stage) -> Records:
    root, examples = stage.request.root, stage.input(Examples)
    dataset = examples.load(root)
    size = _image_size(stage, dataset)

    def build(folder: str) -> Records:
        # Not at the top: a run that reuses the records needs none of them.
        from shardline.dataset.checks.small_boxes import small_box_findings
        from shardline.dataset.records.encoding import Encoder
        from shardline.dataset.records.shards import plan_splits, write_shards
        from shardline.vision.models.statistics import statistics_of

        encoder = Encoder(dataset.labels, resize_for(dataset.task, size), root.cache("resized"))
        shards = plan_splits(dataset, folder, encoder)
        written = write_shards(shards, encoder, stage.progress)
        splits = {name: Split(images=0, bytes=0, shards=[]) for name in examples.summary.splits}
        for shard, result in zip(shards, written, strict=True):
            split = splits[shard.examples[0].split]
            split.images += result.images
            split.bytes += result.bytes
            split.shards.append(shard.location.removeprefix(f"{folder}/"))
        held_out = [example for shard in shards for example in shard.examples if example.split == "eval"]
        write_examples(storage.join(folder, EXAMPLES_FILE), held_out)
        write_hashes(storage.join(folder, TRAIN_HASHES), {example.md5 for example in dataset.split("train")})
        storage.write_bytes(storage.join(folder, "label_map.pbtxt"), format_label_map(dataset.labels).encode())
        return Records(
            task=dataset.task,
            labels=examples.labels,
            image_size=size,
            statistics=statistics_of(dataset, size),
            splits=splits,
            resized=sum(result.images - result.from_cache for result in written),
            findings=small_box_findings(dataset, size),
        )

    return stage.produce(Records, records_key(examples.fingerprint, size), build)


def _image_size(stage: Stage, dataset: Dataset) -> tuple[int, int]:
    """A size that the data chose stays fixed for the name and preset, so that new data reuses the resized pictures."""
    request = stage.request
    if request.settings.model.image_size:
        return choose_image_size(dataset, request.settings)
    location = request.root.name(request.name, f"image-size-{request.settings.preset}.json")
    if not (chosen := ChosenSize.read_if_there(location)):
        chosen = ChosenSize(image_size=choose_image_size(dataset, request.settings))
        if not chosen.create(location):  # another run was first
            chosen = ChosenSize.read(location)
    return chosen.image_size
