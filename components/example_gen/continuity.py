"""Check new data against earlier runs under the same name, and keep each image in the split that it was given."""

from shardline.core import storage
from shardline.core.data.dataset import Dataset, Example, TaskName
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.text.display import quoted
from shardline.store.integrity.versions import ensure_intact, open_versions
from shardline.store.manifests import Examples
from shardline.store.names import KeptSplits, NameRecord
from shardline.store.request import Request
from shardline.store.versions import Versions

CLASSES_IN_A_MESSAGE = 5


def checked_versions(request: Request, progress: Progress) -> Versions:
    """The name's versions. A damaged baseline is restored or refused here, before any time goes into training."""
    versions = open_versions(request.root, request.name, progress)
    for number in versions.baselines:
        ensure_intact(versions, number, progress)
    newest = max(versions.present, default=None)
    if newest is not None and newest not in versions.reserved:
        missing = versions.reservation_file(newest)
        progress.note(f"warning: {missing} is missing, so the gate does not compare with version {newest}")
    return versions


def earlier_task(request: Request) -> TaskName | None:
    """A name keeps its task, although new images or a setting that is left out would lead to another."""
    earlier = NameRecord.read_if_there(request.root.name(request.name, "name.json"))
    return earlier.task if earlier else None


def require_same_kind(request: Request, examples: Examples, versions: Versions) -> None:
    """Check that the data has the task and classes of earlier runs under this name, and record its own.

    The clients of a served name must not suddenly get another kind of model, or other ids.
    """
    location = request.root.name(request.name, "name.json")
    earlier = NameRecord.read_if_there(location)
    chooses_model = earlier.chooses_model if earlier else True
    classes = [name for name in examples.labels.values() if name in examples.counts]
    record = NameRecord(task=examples.summary.task, classes=classes, chooses_model=chooses_model)
    if earlier and (earlier.task != record.task or not _share_a_class(earlier, record)):
        cause = f"the name {request.name!r} stands for {_describe(earlier)}, but this is {_describe(record)}"
        raise bad_input(request.data, cause, "Choose another with --name, or another --root.")
    if conflict := versions.label_conflict(examples.labels):
        fix = "Keep the served ids and give new classes new ones, or choose another --name."
        raise bad_input(request.settings.data.label_map or request.data, f"in the label map {conflict}", fix)
    if earlier != record:
        record.write(location)


def _share_a_class(first: NameRecord, second: NameRecord) -> bool:
    first_classes = {name.casefold() for name in first.classes}
    return any(name.casefold() in first_classes for name in second.classes)


def _describe(record: NameRecord) -> str:
    shown = record.classes[:CLASSES_IN_A_MESSAGE]
    if len(record.classes) > CLASSES_IN_A_MESSAGE:
        shown.append("…")
    return f"{record.task} of {', '.join(shown)}"


def refuse_if_shrunk(request: Request, examples: Examples, versions: Versions) -> None:
    """Refuse data that has lost more than `gate.max_shrink` of its images, or of a class, since the serving version."""
    if not versions.serving:
        return
    gate = request.settings.gate
    served = versions.retained[versions.serving]

    def check(subject: str, before: int, now: int) -> None:
        if now < before * (1 - gate.max_shrink):
            cause = f"{subject} shrunk from {before:,} to {now:,} since version {versions.serving} of {request.name}"
            fix = "If a copy is under way, let it finish. If this is meant, add --set gate.max_shrink=1."
            raise bad_input(request.data, cause, fix)

    check("the labelled images have", served.images, examples.summary.images)
    counts = {class_id: examples.counts.get(name, 0) for class_id, name in examples.labels.items()}
    for class_id, name in served.labels.items():
        if served.counts.get(name, 0) >= gate.min_count:
            check(f"the class {quoted(name)} has", served.counts[name], counts.get(class_id, 0))


def kept_splits(request: Request) -> KeptSplits:
    """The splits that earlier runs gave. Other groups or shares ask for another split, so it starts afresh."""
    group_by = request.settings.data.group_by
    shares = request.settings.data.held_out_shares
    kept = KeptSplits.read_if_there(_splits_file(request))
    if kept and kept.group_by == group_by and kept.shares == shares:
        return kept
    return KeptSplits(group_by=group_by, shares=shares)


def keep_splits(request: Request, dataset: Dataset, before: KeptSplits) -> None:
    """Record each image's split for later runs, unless `before` has them all."""
    if all(_is_kept(example, before) for example in dataset.examples):
        return
    with storage.lock(_splits_file(request)):
        kept = kept_splits(request)  # another run may have added to it
        for example in dataset.examples:
            kept.by_md5[example.md5] = example.split
            kept.by_file[example.name] = example.split
            kept.looks[example.md5] = example.look
        kept.write(_splits_file(request))


def _is_kept(example: Example, kept: KeptSplits) -> bool:
    sides = {kept.by_md5.get(example.md5), kept.by_file.get(example.name)}
    return sides == {example.split} and example.md5 in kept.looks


def _splits_file(request: Request) -> str:
    return request.root.name(request.name, "splits.json")
