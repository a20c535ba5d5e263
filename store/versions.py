"""A name's versions: which have been published, which is served, and which were rolled back."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from pydantic import AliasChoices, Field

from shardline.core import storage
from shardline.core.data.label_map import LabelMap
from shardline.core.storage.checksums import Checksums, Fault, checksums, faults_in
from shardline.core.storage.stored import DamagedFile, Stored
from shardline.core.text.display import quoted
from shardline.models.recorded import recorded_checksums
from shardline.store.root import Root

LAST_FILE = "saved_model.pb"  # a version is published once this is there
COPIES = "copies"  # the folder beside the reservations


class Version(Stored):
    """The reservation of a version number. It is written before the model, so a number is never given twice.

    Nothing else could tell the gate what a version is, so a copy is kept, and read if the file is damaged.
    """

    model: str  # the Trainer's key
    artifacts: list[str]  # the folders below the root that it came from
    baselines: list[str] = Field(validation_alias=AliasChoices("baselines", "rivals"))  # as the Trainer's keys
    best: str  # the model with the highest score so far, perhaps this one
    leaders: list[str] = []  # noqa: RUF012  # earlier models that beat this one in some figure, such as a class's
    run_id: str
    labels: dict[int, str]
    images: int
    counts: dict[str, int]  # each class's boxes or images
    withdraws: str | None = None  # the model that was served, where this version is a rollback
    removed: bool = False  # by `clean`
    files: Checksums = {}  # noqa: RUF012  # of the SavedModel; an earlier release recorded none


@dataclass(frozen=True)
class Versions:
    """A snapshot of a name's versions, taken when they are first read. To change them, enter `locked` before that.

    A number is *reserved* first. It is *published* once its model is complete, and *retained* until `clean` removes it.
    """

    root: Root
    name: str

    def locked(self) -> AbstractContextManager[None]:
        return storage.lock(self._reservations_folder)

    def folder(self, number: int) -> str:
        """Where this version's SavedModel is served from."""
        return self.root.serving(self.name, number)

    def reservation_file(self, number: int) -> str:
        return storage.join(self._reservations_folder, f"{number}.json")

    def reservation_copy(self, number: int) -> str:
        return storage.join(self._reservations_folder, COPIES, f"{number}.json")

    @cached_property
    def numbers(self) -> list[int]:
        """Every number that has been given out, oldest first."""
        folder = self._reservations_folder
        files = storage.children(folder) + storage.children(storage.join(folder, COPIES))
        stems = {file.removesuffix(".json") for file in files}
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    @property
    def present(self) -> set[int]:
        """The numbers of the folders that a server sees, including any that someone copied in by hand."""
        return {int(folder) for folder in storage.children(self.root.serving(self.name)) if folder.isdecimal()}

    @cached_property
    def reserved(self) -> dict[int, Version]:
        """The reservation of each number. Raises DamagedFile if one is damaged and has no intact copy."""
        return {number: self._read_reservation(number) for number in self.numbers}

    @property
    def reservation_faults(self) -> dict[int, Fault]:
        """By number: a reservation or its copy that is not intact. A copy need not be there."""
        faults = {}
        for number in self.reserved:
            if not storage.is_file(self.reservation_file(number)):
                faults[number] = Fault(self.reservation_file(number), "missing")
            for file in (self.reservation_copy(number), self.reservation_file(number)):
                try:
                    Version.read_if_there(file)
                except DamagedFile:
                    faults[number] = Fault(file, "damaged")
        return faults

    @cached_property
    def retained(self) -> dict[int, Version]:
        """The versions whose model is in the serving folder, oldest first."""
        return {
            number: version
            for number, version in self.reserved.items()
            if not version.removed and storage.is_file(storage.join(self.folder(number), LAST_FILE))
        }

    @property
    def published(self) -> dict[int, Version]:
        """The versions that are retained or have been removed, oldest first."""
        return {
            number: version for number, version in self.reserved.items() if version.removed or number in self.retained
        }

    @property
    def serving(self) -> int | None:
        """The version that a server loads."""
        return max(self.retained, default=None)

    @property
    def serving_model(self) -> str | None:
        """The Trainer's key of the serving version."""
        return self.retained[self.serving].model if self.serving else None

    def number_of(self, model: str) -> int | None:
        """The latest version under which the model with this Trainer's key was published."""
        numbers = [number for number, version in self.published.items() if version.model == model]
        return max(numbers, default=None)

    @property
    def withdrawn(self) -> set[str]:
        """The models that were rolled back and have not been published again since."""
        models: set[str] = set()
        for version in self.published.values():
            if version.withdraws:
                models.add(version.withdraws)
            models.discard(version.model)
        return models

    @property
    def best(self) -> int | None:
        """The version with the highest score so far, or the serving one if that has gone or was rolled back."""
        return self.serving and (self._standing(self.retained[self.serving].best) or self.serving)

    @property
    def baselines(self) -> list[int]:
        """What a candidate is compared with, each once: the serving version, the best one, and the other leaders."""
        if not self.serving:
            return []
        leaders = map(self._standing, self.retained[self.serving].leaders)
        return list(dict.fromkeys(filter(None, [self.serving, self.best, *leaders])))

    @property
    def baseline_models(self) -> list[str]:
        """The Trainer's keys of the baselines."""
        return [self.retained[number].model for number in self.baselines]

    @property
    def previous(self) -> int | None:
        """Where a rollback leads: the newest version whose model is neither served nor withdrawn."""
        passed_over = {self.serving_model, *self.withdrawn}
        numbers = [number for number, version in self.retained.items() if version.model not in passed_over]
        return max(numbers, default=None)

    @property
    def labels(self) -> dict[int, str]:
        """The ids that clients have seen. Older versions count too, so that a class that has gone keeps its id."""
        labels: dict[int, str] = {}
        for version in self.published.values():
            labels |= version.labels
        return dict(sorted(labels.items()))

    def label_conflict(self, labels: LabelMap) -> str:
        """Describe the first class whose id contradicts what clients have seen. It is empty if there is none."""
        served_names = self.labels
        served_ids = {name: class_id for class_id, name in served_names.items()}
        # A name in another case is the same class, unless both are in use or it is a letter: `a` is not `A`.
        respelled = {name.casefold(): served_ids[name] for name in served_ids.keys() - labels.values() if len(name) > 1}
        for class_id, name in labels.items():
            served_id = served_ids.get(name, respelled.get(name.casefold()))
            if served_id == class_id:
                continue
            if served_id is not None:
                return f"{quoted(name)} has id {class_id}, but has been served as {served_id}"
            if class_id in served_names:
                return f"{quoted(name)} has id {class_id}, which has been served for {quoted(served_names[class_id])}"
        return ""

    def publish(self, saved_model: str, reservation: Version) -> int:
        """Copy the SavedModel in as the next version, with its checksums, and return its number."""
        files = recorded_checksums(saved_model) or checksums(saved_model, lambda name: not name.endswith(".partial"))
        reservation = reservation.model_copy(update={"files": files})
        present = self.present
        half_copied = (present & self.reserved.keys()) - self.retained.keys()
        for number in half_copied:
            storage.remove(self.folder(number))
        # Versions that someone copied in by hand count too: a server loads the highest number.
        number = max([0, *self.reserved, *present]) + 1
        while not reservation.create(self.reservation_file(number)):  # a lock in a bucket can expire under its holder
            number += 1
        reservation.write(self.reservation_copy(number))
        storage.publish_folder(saved_model, self.folder(number), LAST_FILE)
        if faults := faults_in(self.folder(number), files):
            self._remove_files(number)
            name = faults[0].file.removeprefix(f"{self.folder(number)}/")
            cause = f"{storage.join(saved_model, name)} did not arrive intact"
            raise DamagedFile(f"{cause}, so nothing was published. Give the same command again.")
        return number

    def remove(self, number: int) -> None:
        """Delete a version's files. Its reservation stays, so the model keeps its verdict and its classes their ids."""
        self._write_reservation(number, self.reserved[number].model_copy(update={"removed": True}))
        self._remove_files(number)

    def rewrite_reservation(self, number: int) -> None:
        """Write the reservation and its copy again, from whichever is intact."""
        self._write_reservation(number, self._read_reservation(number))

    def _standing(self, model: str) -> int | None:
        """The model's version, unless it has been removed or rolled back."""
        number = self.number_of(model)
        return number if number in self.retained and model not in self.withdrawn else None

    def _read_reservation(self, number: int) -> Version:
        try:
            return Version.read(self.reservation_file(number))
        except (DamagedFile, FileNotFoundError):
            if not storage.is_file(self.reservation_copy(number)):
                raise
        return Version.read(self.reservation_copy(number))

    def _write_reservation(self, number: int, reservation: Version) -> None:
        reservation.write(self.reservation_file(number))
        reservation.write(self.reservation_copy(number))

    def _remove_files(self, number: int) -> None:
        storage.remove(storage.join(self.folder(number), LAST_FILE))
        storage.remove(self.folder(number))

    @property
    def _reservations_folder(self) -> str:
        return self.root.name(self.name, "versions")
