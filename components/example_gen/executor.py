from collections import Counter

from shardline.components.base.stage import Stage
from shardline.components.example_gen import continuity
from shardline.core import storage
from shardline.core.data.dataset import write_examples
from shardline.core.data.label_map import format_label_map
from shardline.dataset.reading import read_dataset
from shardline.dataset.splits.splitting import is_made_here
from shardline.store.keys import data_fingerprint, examples_key
from shardline.store.manifests import EXAMPLES_FILE, Examples
from shardline.store.versions import Versions


def execute(stage: Stage) -> Examples:
    request, root = stage.request, stage.request.root
    versions, kept = Versions(root, request.name), continuity.kept_splits(request)
    dataset = read_dataset(
        request.data,
        request.settings.data,
        progress=stage.progress,
        cache=root.cache("checks"),
        exclude=[root.location],
        known_labels=versions.labels or None,
        kept_splits=kept,
    )
    counts = Counter(dataset.labels[class_id] for example in dataset.examples for class_id in example.class_ids)
    summary = dataset.summary()
    examples = Examples(
        fingerprint=data_fingerprint(dataset), labels=dict(dataset.labels), summary=summary, counts=counts
    )
    continuity.require_same_kind(request, dataset, versions)
    continuity.refuse_if_shrunk(request, examples, versions)
    if is_made_here(dataset.split_origin):
        continuity.keep_splits(request, dataset, kept)

    def build(folder: str) -> Examples:
        write_examples(storage.join(folder, EXAMPLES_FILE), dataset.examples)
        storage.write_bytes(storage.join(folder, "label_map.pbtxt"), format_label_map(dataset.labels).encode())
        return examples

    stage.progress.note(f"{summary.images} images in {summary.format} format; split: {summary.split_origin}")
    return stage.produce(Examples, examples_key(dataset, examples.fingerprint), build)
