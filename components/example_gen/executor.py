from shardline.components.example_gen.reading import read_dataset
from shardline.components.manifests import EXAMPLES_FILE, Examples
from shardline.components.names import NameRecord, served_labels
from shardline.components.stage import Request, Stage
from shardline.core import storage
from shardline.core.dataset import Dataset, write_examples
from shardline.core.errors import bad_input
from shardline.core.label_map import format_label_map
from shardline.core.stored import content_key


def execute(stage: Stage) -> Examples:
    request, root = stage.request, stage.request.root
    dataset = read_dataset(
        request.data,
        request.settings.data,
        progress=stage.progress,
        cache=root.cache("checks"),
        exclude=[root.location],
        known_labels=served_labels(root, request.name) or None,
    )
    _keep_to_name(request, dataset)
    fingerprint, summary = dataset.fingerprint(), dataset.summary()

    def build(folder: str) -> Examples:
        write_examples(storage.join(folder, EXAMPLES_FILE), dataset.examples)
        storage.write_bytes(storage.join(folder, "label_map.pbtxt"), format_label_map(dataset.labels).encode())
        return Examples(fingerprint=fingerprint, labels=dict(dataset.labels), summary=summary)

    stage.progress.note(f"{summary.images} images in {summary.format} format; split: {summary.split_origin}")
    # The artifact says where the pictures are, so moved data gets a new one. Later stages go by the fingerprint.
    sources = content_key([example.source for example in dataset.examples])
    return stage.produce(Examples, content_key(fingerprint, summary.model_dump(), sources), build)


def _keep_to_name(request: Request, dataset: Dataset) -> None:
    """Clients of a served name must not suddenly get another kind of model."""
    location = request.root.name(request.name, "name.json")
    used = {class_id for example in dataset.examples for class_id in example.class_ids}
    record = NameRecord(task=dataset.task, classes=[name for i, name in dataset.labels.items() if i in used])
    earlier = NameRecord.read_if_there(location)
    if earlier and (earlier.task != record.task or not _related(earlier.classes, record.classes)):
        cause = f"the name {request.name!r} stands for {_described(earlier)}, but this is {_described(record)}"
        raise bad_input(request.data, cause, "Choose another with --name, or another --root.")
    if earlier != record:
        record.write(location)


def _related(first: list[str], second: list[str]) -> bool:
    return not {name.casefold() for name in first}.isdisjoint(name.casefold() for name in second)


def _described(record: NameRecord) -> str:
    return f"{record.task} of {', '.join(record.classes[:5])}{', …' * (len(record.classes) > 5)}"
