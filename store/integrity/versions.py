"""Check published versions against their checksums, and restore damaged files from the root's other copies.

Restoring takes no lock: each file appears whole, with the content that every other writer would give it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.core.storage.checksums import Checksums, Fault, faults_in
from shardline.core.storage.stored import DamagedFile
from shardline.models.card import CARD
from shardline.models.recorded import recorded_checksums, require_intact, way_forward
from shardline.store.manifests import SERVING_FOLDER, Manifest, Push
from shardline.store.root import Root
from shardline.store.runs import read_if_intact, status_file
from shardline.store.status import StageStatus
from shardline.store.versions import LAST_FILE, Version, Versions


def mend_versions(root: Root, name: str, progress: Progress) -> None:
    """Restore the files that decide which versions the name has. That reads no intact model, so it is quick."""
    versions = Versions(root, name)
    for number, fault in versions.reservation_faults.items():
        versions.rewrite_reservation(number)
        progress.note(f"warning: {fault}, so it was restored from its twin")
    for number in incomplete_versions(versions):
        restore_or_warn(versions, number, progress)


def open_versions(root: Root, name: str, progress: Progress) -> Versions:
    """The name's versions, once they are mended."""
    mend_versions(root, name, progress)
    return Versions(root, name)


def incomplete_versions(versions: Versions) -> list[int]:
    """The versions that were published whole, and have since lost the file that makes them visible."""
    absent = versions.reserved.keys() - versions.published.keys()
    begun = [number for number in sorted(absent) if storage.is_folder(versions.folder(number))]
    return [number for number in begun if not was_interrupted(versions.root, versions.reserved[number])]


def was_interrupted(root: Root, reservation: Version) -> bool:
    """Whether the Pusher that made the reservation has not finished. It may still be at work."""
    if reservation.withdraws:  # a rollback, which names the run of the version that it restores
        return False
    status = read_if_intact(StageStatus, status_file(root, reservation.run_id, Push.stage))
    return status is not None and status.state != "done"


def version_faults(versions: Versions, number: int) -> list[Fault]:
    folder = versions.folder(number)
    if expected := recorded_checksums(folder):
        return faults_in(folder, expected)
    essential = [storage.join(folder, name) for name in (LAST_FILE, CARD)]
    return [Fault(file, "missing") for file in essential if not storage.is_file(file)]


def ensure_intact(versions: Versions, number: int, progress: Progress) -> None:
    """Restore the version's damaged files. Raises DamagedFile, and changes nothing, if one has no intact copy."""
    faults = version_faults(versions, number)
    sources = intact_copies(versions, number, faults)
    for fault in faults:
        if fault not in sources:
            raise DamagedFile(f"{fault}, and the root holds no intact copy. {way_forward(versions.folder(number))}")
    for fault in sorted(faults, key=lambda fault: fault.file.endswith(LAST_FILE)):
        storage.copy_file(sources[fault], fault.file)
        progress.note(f"warning: {fault}, so it was restored from {sources[fault]}")
    if faults:
        require_intact(versions.folder(number))


@contextmanager
def reading(artifact: Manifest, versions: Versions, numbers: Sequence[int], progress: Progress) -> Iterator[None]:
    """Check the artifact and these versions before the context and after it. Only before it is a version restored."""

    def require_unchanged() -> None:
        artifact.require_intact(versions.root)
        for number in numbers:
            require_intact(versions.folder(number))

    artifact.require_intact(versions.root)
    for number in numbers:
        ensure_intact(versions, number, progress)
    try:
        yield
    except Exception:
        require_unchanged()  # damage would explain the failure
        raise
    require_unchanged()


def restore_or_warn(versions: Versions, number: int, progress: Progress) -> None:
    """For a version that is neither served nor compared with, so that its damage need not stop a run."""
    try:
        ensure_intact(versions, number, progress)
    except DamagedFile as error:
        progress.note(f"warning: {error}")


def intact_copies(versions: Versions, number: int, faults: list[Fault]) -> dict[Fault, str]:
    """For each of the version's faults that can be mended, a file with the right content."""
    if not faults:
        return {}
    folder = versions.folder(number)
    expected = recorded_checksums(folder)
    copies = {}
    for fault in faults:
        name = fault.file.removeprefix(f"{folder}/")
        if name in expected and (copy := _find(name, expected, _other_copies(versions, number))):
            copies[fault] = copy
    return copies


def _other_copies(versions: Versions, number: int) -> list[str]:
    """The folders that may hold the same model: the Evaluator's, the Trainer's, and versions after a rollback."""
    version = versions.reserved[number]
    root = versions.root.location
    folders = [storage.join(root, artifact, SERVING_FOLDER) for artifact in reversed(version.artifacts)]
    for other_number, other in versions.retained.items():
        if other_number != number and other.model == version.model:
            folders.append(versions.folder(other_number))
    return folders


def _find(name: str, expected: Checksums, folders: list[str]) -> str | None:
    for folder in folders:
        if not faults_in(folder, {name: expected[name]}):
            return storage.join(folder, name)
    return None
