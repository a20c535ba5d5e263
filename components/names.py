"""What a model name remembers from run to run, in `<root>/names/<name>/`."""

from shardline.core import storage
from shardline.core.dataset import TaskName
from shardline.core.root import Root
from shardline.core.stored import Stored


class NameRecord(Stored):
    task: TaskName
    classes: list[str]


class ChosenSize(Stored):
    image_size: tuple[int, int]


class Version(Stored):
    """The claim on a serving version. It is written before the model, so a number is never given twice."""

    model: str  # the Trainer's key
    evaluation: str
    run_id: str
    labels: dict[int, str]


def version_file(root: Root, name: str, number: int) -> str:
    return root.name(name, "versions", f"{number}.json")


def claimed_versions(root: Root, name: str) -> dict[int, Version]:
    stems = (file.removesuffix(".json") for file in storage.children(root.name(name, "versions")))
    numbers = sorted(int(stem) for stem in stems if stem.isdecimal())
    return {number: Version.read(version_file(root, name, number)) for number in numbers}


def served_labels(root: Root, name: str) -> dict[int, str]:
    """The ids that clients have seen. Older versions count too, so that a class that has gone keeps its id unused."""
    labels: dict[int, str] = {}
    for version in reversed(published_versions(root, name).values()):
        known = set(labels.values())
        labels = {class_id: label for class_id, label in version.labels.items() if label not in known} | labels
    return dict(sorted(labels.items()))


def is_published(root: Root, name: str, number: int) -> bool:
    return storage.is_file(storage.join(root.serving(name, number), "saved_model.pb"))


def published_versions(root: Root, name: str) -> dict[int, Version]:
    """Oldest first: the last one is being served."""
    return {n: version for n, version in claimed_versions(root, name).items() if is_published(root, name, n)}
