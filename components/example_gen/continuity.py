"""Hold new data against what its name stands for, so that clients and the gate can rely on that name."""

from shardline.core import storage
from shardline.core.data.dataset import Dataset
from shardline.core.errors import bad_input
from shardline.core.text.strings import quoted
from shardline.store.manifests import Examples
from shardline.store.names import KeptSplits, NameRecord
from shardline.store.request import Request
from shardline.store.versions import Versions


def require_same_kind(request: Request, dataset: Dataset, versions: Versions) -> None:
    """Clients of a served name must not suddenly get another kind of model, or other ids."""
    location = request.root.name(request.name, "name.json")
    used = {class_id for example in dataset.examples for class_id in example.class_ids}
    record = NameRecord(task=dataset.task, classes=[name for i, name in dataset.labels.items() if i in used])
    earlier = NameRecord.read_if_there(location)
    if earlier and (earlier.task != record.task or not _related(earlier.classes, record.classes)):
        cause = f"the name {request.name!r} stands for {_described(earlier)}, but this is {_described(record)}"
        raise bad_input(request.data, cause, "Choose another with --name, or another --root.")
    if moved := versions.moved_id(dataset.labels):
        fix = "Keep the served ids and give new classes new ones, or choose another --name."
        raise bad_input(request.settings.data.label_map or request.data, f"in the label map {moved}", fix)
    if earlier != record:
        record.write(location)


def _related(first: list[str], second: list[str]) -> bool:
    return not {name.casefold() for name in first}.isdisjoint(name.casefold() for name in second)


def _described(record: NameRecord) -> str:
    return f"{record.task} of {', '.join(record.classes[:5])}{', …' * (len(record.classes) > 5)}"


def refuse_if_shrunk(request: Request, examples: Examples, versions: Versions) -> None:
    if not versions.serving:
        return
    gate, served = request.settings.gate, versions.retained[versions.serving]
    counts = {name.casefold(): count for name, count in examples.counts.items()}
    changes = [("the labelled images have", served.images, examples.summary.images)]
    changes += [
        (f"the class {quoted(name)} has", before, counts.get(name.casefold(), 0))
        for name, before in served.counts.items()
        if before >= gate.min_count
    ]
    for what, before, now in changes:
        if now < before * (1 - gate.max_shrink):
            cause = f"{what} shrunk from {before:,} to {now:,} since version {versions.serving} of {request.name}"
            fix = "If a copy is under way, let it finish. If this is meant, add --set gate.max_shrink=1."
            raise bad_input(request.data, cause, fix)


def _splits_file(request: Request) -> str:
    return request.root.name(request.name, "splits.json")


def kept_splits(request: Request) -> KeptSplits:
    """Another `data.group_by` asks for another split, so it starts afresh."""
    kept, group_by = KeptSplits.read_if_there(_splits_file(request)), request.settings.data.group_by
    return kept if kept and kept.group_by == group_by else KeptSplits(group_by=group_by)


def keep_splits(request: Request, dataset: Dataset, before: KeptSplits) -> None:
    if all(before.by_md5.get(e.md5) == e.split == before.by_file.get(e.name) for e in dataset.examples):
        return
    with storage.lock(_splits_file(request)):
        kept = kept_splits(request)  # another run may have added to it
        for example in dataset.examples:
            kept.by_md5[example.md5] = kept.by_file[example.name] = example.split
        kept.write(_splits_file(request))
