"""ExampleGen's executor."""

from collections import defaultdict

from shardline.components.base.presets import describe_preset
from shardline.components.base.stage import Stage
from shardline.components.example_gen import continuity
from shardline.components.example_gen.unlabelled import unlabelled_examples
from shardline.core import storage
from shardline.core.data.dataset import Dataset, write_examples
from shardline.core.data.label_map import format_label_map
from shardline.dataset.reading import read_dataset
from shardline.store.keys import data_fingerprint, examples_key, unlabelled_fingerprint
from shardline.store.manifests import EXAMPLES_FILE, UNLABELLED_FILE, Examples


def execute(stage: Stage) -> Examples:
    """Read and check the data, and list every image with its labels and its split.

    Reads:
        The data, in any format. From earlier runs under the name: the task, the classes, the ids that have been
        served, each image's split, and the counts of the serving version. The baselines' files, to check them.
    Writes:
        `example_gen/<key>/` with `examples.jsonl`, `label_map.pbtxt` and any `unlabelled.jsonl`; the name's
        `name.json` and `splits.json`; and the results of the image checks to `cache/checks/`.
    Decides:
        Each class's id, and each image's split unless the data brings its own. It refuses data that has another task,
        other classes or other ids than the name, or that has shrunk by more than `gate.max_shrink`. The key depends on
        the data's content, so the data is read even when the artifact is then reused.
    """
    request = stage.request
    root = request.root
    versions = continuity.checked_versions(request, stage.progress)
    stage.progress.note(describe_preset(request))
    kept = continuity.kept_splits(request)
    dataset = read_dataset(
        request.data,
        request.settings.data,
        progress=stage.progress,
        cache=root.cache("checks"),
        exclude=[root.location],
        known_labels=versions.labels or None,
        kept_splits=kept,
        usual_task=continuity.earlier_task(request),
    )
    summary = dataset.summary()
    unlabelled = unlabelled_examples(request, dataset, stage.progress)
    examples = Examples(
        unlabelled=unlabelled_fingerprint(unlabelled),
        fingerprint=data_fingerprint(dataset),
        labels=dict(dataset.labels),
        summary=summary,
        counts=dataset.counts_by_name(),
        scenes=_held_out_scenes(dataset),
    )
    continuity.require_same_kind(request, examples, versions)
    continuity.refuse_if_shrunk(request, examples, versions)
    if dataset.split_made_here:
        continuity.keep_splits(request, dataset, kept)

    def build(folder: str) -> Examples:
        write_examples(storage.join(folder, EXAMPLES_FILE), dataset.examples)
        if unlabelled:
            write_examples(storage.join(folder, UNLABELLED_FILE), unlabelled)
        storage.write_bytes(storage.join(folder, "label_map.pbtxt"), format_label_map(dataset.labels).encode())
        return examples

    stage.progress.note(f"{summary.images} images in {summary.format} format; split: {summary.split_origin}")
    produced = stage.produce(Examples, examples_key(dataset, examples, unlabelled), build)
    return produced.model_copy(update={"summary": summary})  # a reused artifact may word it otherwise


def _held_out_scenes(dataset: Dataset) -> list[list[int]]:
    positions = defaultdict(list)
    for position, example in enumerate(dataset.examples):
        if example.scene and example.split != "train":
            positions[example.scene].append(position)
    return [scene for scene in positions.values() if len(scene) > 1]
