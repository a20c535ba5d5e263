"""A name's versions: which have been published, which is served, and which were rolled back."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from shardline.core import storage
from shardline.core.data.label_map import LabelMap
from shardline.core.storage.stored import Stored
from shardline.core.text.strings import quoted
from shardline.store.root import Root

LAST_FILE = "saved_model.pb"  # a version is published once this is there


class Version(Stored):
    """The claim on a serving version. It is written before the model, so a number is never given twice."""

    model: str  # the Trainer's key
    artifacts: list[str]  # the folders below the root that it came from
    rivals: list[str]  # as in its evaluation
    best: str  # the model with the highest score so far, perhaps this one
    run_id: str
    labels: dict[int, str]
    images: int
    counts: dict[str, int]
    withdraws: str | None = None  # the model that was served, where this version is a rollback
    removed: bool = False  # by `clean`


@dataclass(frozen=True)
class Versions:
    """As they were when first looked at. To change them, take `locked` first."""

    root: Root
    name: str

    def locked(self) -> AbstractContextManager[None]:
        return storage.lock(self.root.name(self.name, "versions"))

    def folder(self, number: int) -> str:
        return self.root.serving(self.name, number)

    def _claim_file(self, number: int) -> str:
        return self.root.name(self.name, "versions", f"{number}.json")

    @cached_property
    def claimed(self) -> dict[int, Version]:
        stems = (file.removesuffix(".json") for file in storage.children(self.root.name(self.name, "versions")))
        return {n: Version.read(self._claim_file(n)) for n in sorted(int(s) for s in stems if s.isdecimal())}

    @cached_property
    def retained(self) -> dict[int, Version]:
        """Oldest first."""
        return {
            number: version
            for number, version in self.claimed.items()
            if not version.removed and storage.is_file(storage.join(self.folder(number), LAST_FILE))
        }

    @property
    def published(self) -> dict[int, Version]:
        return {n: version for n, version in self.claimed.items() if version.removed or n in self.retained}

    @property
    def serving(self) -> int | None:
        return max(self.retained, default=None)

    def number_of(self, model: str) -> int | None:
        return max((n for n, version in self.published.items() if version.model == model), default=None)

    @property
    def withdrawn(self) -> set[str]:
        models: set[str] = set()
        for version in self.published.values():
            models = (models | {version.withdraws or version.model}) - {version.model}
        return models

    @property
    def rivals(self) -> list[int]:
        """What a candidate is compared with: the serving version, then the best one if that is another."""
        if not self.serving:
            return []
        best = self.retained[self.serving].best
        number = self.number_of(best)
        other = number in self.retained and number != self.serving and best not in self.withdrawn
        return [self.serving, number] if number and other else [self.serving]

    @property
    def rival_models(self) -> list[str]:
        return [self.retained[number].model for number in self.rivals]

    @property
    def previous(self) -> int | None:
        """Where a rollback leads."""
        passed_over = self.withdrawn | set(self.rival_models[:1])
        return max((n for n, version in self.retained.items() if version.model not in passed_over), default=None)

    @property
    def labels(self) -> dict[int, str]:
        """The ids that clients have seen. Older versions count too, so that a class that has gone keeps its id."""
        labels: dict[int, str] = {}
        for version in self.published.values():
            labels |= version.labels
        return dict(sorted(labels.items()))

    def moved_id(self, labels: LabelMap) -> str:
        """How these labels would mislead the clients of this name, if they would."""
        served = self.labels
        ids = {name.casefold(): class_id for class_id, name in served.items()}
        for class_id, name in labels.items():
            if class_id in served and served[class_id].casefold() == name.casefold():
                continue
            if name.casefold() in ids:
                return f"{quoted(name)} has id {class_id}, but has been served as {ids[name.casefold()]}"
            if class_id in served:
                return f"{quoted(name)} has id {class_id}, which has been served for {quoted(served[class_id])}"
        return ""

    def publish(self, model: str, claim: Version) -> int:
        """Copy the SavedModel in as the next version."""
        present = [int(folder) for folder in storage.children(self.root.serving(self.name)) if folder.isdecimal()]
        for half_copied in (self.claimed.keys() - self.retained.keys()) & set(present):
            storage.remove(self.folder(half_copied))
        # Versions that someone copied in by hand count too: a server loads the highest number.
        number = max([0, *self.claimed, *present]) + 1
        while not claim.create(self._claim_file(number)):  # a lock in a bucket can expire under its holder
            number += 1
        storage.publish_folder(model, self.folder(number), LAST_FILE)
        return number

    def remove(self, number: int) -> None:
        """The claim stays, so that the model keeps its verdict and its classes their ids."""
        self.claimed[number].model_copy(update={"removed": True}).write(self._claim_file(number))
        storage.remove(storage.join(self.folder(number), LAST_FILE))
        storage.remove(self.folder(number))
