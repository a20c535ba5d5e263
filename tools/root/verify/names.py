"""Check what each name remembers, and its published versions."""

from functools import partial

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.storage.checksums import Fault
from shardline.core.storage.stored import DamagedFile, Stored
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.recorded import recorded_checksums, way_forward
from shardline.store.integrity.versions import (
    ensure_intact,
    incomplete_versions,
    intact_copies,
    version_faults,
    was_interrupted,
)
from shardline.store.manifests import Push
from shardline.store.names import ChosenModel, ChosenSize, KeptSplits, NameRecord
from shardline.store.root import Root
from shardline.store.runs import Run
from shardline.store.versions import Version, Versions
from shardline.tools.root.verify.problem import Check, Problem, json_problems

_KINDS: dict[str, type[Stored]] = {"name": NameRecord, "model": ChosenModel, "splits": KeptSplits, "image": ChosenSize}
_DECIDED_AGAIN = "Put it back from a backup. If it is not there, the next run decides anew what it recorded."
_NO_RESERVATION = "Put it back from a backup. If it is not there, the gate and `rollback` pass over this version."


def record_checks(root: Root) -> list[Check]:
    names = [name for name in root.names() if storage.is_folder(root.name(name))]
    return [Check(root.name(name), partial(_record_problems, root, name)) for name in names]


def version_checks(root: Root, runs: list[Run]) -> list[Check]:
    """One for each version that is in a serving folder, or should be."""
    pushes = [push for run in runs if (push := run.output(Push))]
    pushed = {push.path(root) for push in pushes if push.published}
    found = []
    for name in sorted({*root.names(), *storage.children(root.serving(""))}):
        for number in _numbers(Versions(root, name)):
            folder = root.serving(name, number)
            found.append(Check(folder, partial(_version_problems, root, name, number, folder in pushed)))
    return found


def _record_problems(root: Root, name: str) -> list[Problem]:
    problems = []
    for file in sorted({"name.json", *storage.children(root.name(name))}):
        kind = _KINDS.get(file.removesuffix(".json").partition("-")[0])
        if kind and file.endswith(".json"):
            problems += json_problems(root.name(name, file), kind, required=True, fix=_DECIDED_AGAIN)

    versions = Versions(root, name)
    try:
        faults = versions.reservation_faults
    except DamagedFile:  # one of them has no intact twin
        for number in versions.numbers:
            problems += json_problems(versions.reservation_file(number), Version, fix=_NO_RESERVATION)
            problems += json_problems(versions.reservation_copy(number), Version, fix=_NO_RESERVATION)
        return problems
    for number, fault in faults.items():
        problems.append(Problem(fault.file, fault.state, repair=partial(versions.rewrite_reservation, number)))
    return problems


def _numbers(versions: Versions) -> list[int]:
    """Deleting an older version's folder is a way to be rid of it. The newest one's absence changes what is served."""
    numbers = set(versions.present)
    if versions.numbers and _is_lost(versions, max(versions.numbers)):
        numbers.add(max(versions.numbers))
    return sorted(numbers)


def _is_lost(versions: Versions, number: int) -> bool:
    """Whether a published version's folder has gone, and could be restored."""
    if number in versions.present or not _is_readable(versions):
        return False
    reservation = versions.reserved[number]
    if reservation.removed or was_interrupted(versions.root, reservation):
        return False
    return _can_restore(versions, number, version_faults(versions, number))


def _version_problems(root: Root, name: str, number: int, was_pushed: bool) -> list[Problem]:
    versions = Versions(root, name)
    folder = versions.folder(number)
    if number not in versions.numbers:  # it was copied in by hand, unless a run says otherwise
        if was_pushed:
            return [Problem(versions.reservation_file(number), "missing", _NO_RESERVATION)]
        return _loading_problems(folder)
    if not _is_readable(versions):
        return []  # the damaged reservation is reported, and comes first
    is_due = number in versions.retained or number in incomplete_versions(versions) or _is_lost(versions, number)
    if not is_due:  # it is being published or removed, or that was interrupted
        return []

    faults = version_faults(versions, number)
    if not faults and not recorded_checksums(folder):
        return _loading_problems(folder)
    if _can_restore(versions, number, faults):
        restore = partial(ensure_intact, versions, number, Progress())
        return [Problem(fault.file, fault.state, repair=restore) for fault in faults]
    fix = f"The root holds no intact copy. {way_forward(folder)}"
    return [Problem(fault.file, fault.state, fix) for fault in faults]


def _is_readable(versions: Versions) -> bool:
    try:
        _ = versions.reserved
    except DamagedFile:
        return False
    return True


def _can_restore(versions: Versions, number: int, faults: list[Fault]) -> bool:
    return len(intact_copies(versions, number, faults)) == len(faults)


def _loading_problems(folder: str) -> list[Problem]:
    """TensorFlow checks the variables as it loads them."""
    try:
        SavedModelRuntime(folder)
    except (InputError, FileNotFoundError):
        return [Problem(folder, "damaged", f"It does not load. {way_forward(folder)}")]
    return []
