"""Serve an earlier model again. A server loads the highest number, so the model is published as a new version."""

from rich.console import Console

from shardline.core.console import Shown
from shardline.core.errors import InputError, bad_input
from shardline.core.progress import Progress
from shardline.core.storage.stored import DamagedFile
from shardline.core.text.display import printable
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.recorded import recorded_checksums
from shardline.store.integrity.versions import ensure_intact, incomplete_versions, mend_versions
from shardline.store.root import Root
from shardline.store.versions import Versions


class RollbackResult(Shown):
    """The new `version`, which has the model of version `restored`."""

    name: str
    version: int
    restored: int
    withdrawn: int  # the version that was being served
    model: str  # the new version's folder

    def show(self, out: Console) -> None:
        models = f"the model of version {self.restored}, in place of version {self.withdrawn}"
        out.print(printable(f"Published version {self.version} of {self.name}: {models}"))


def roll_back(root: Root, name: str | None, to: int | None, progress: Progress | None = None) -> RollbackResult:
    """Publish the model of version `to` again; by default, the one that was served before.

    If it is damaged, it is restored first, or else refused.
    """
    progress = progress or Progress()
    name = name or _only_name(root)
    versions = Versions(root, name)
    with versions.locked():
        mend_versions(root, name, progress)
        serving = versions.serving
        if not serving:
            raise bad_input(root.serving(name), "no version has been published", "There is nothing to roll back.")
        restored = _version_to_restore(versions, to)
        _require_sound(versions, restored, progress)
        reservation = versions.retained[restored].model_copy(update={"withdraws": versions.serving_model})
        number = versions.publish(versions.folder(restored), reservation)
    return RollbackResult(
        name=name, version=number, restored=restored, withdrawn=serving, model=versions.folder(number)
    )


def _require_sound(versions: Versions, number: int, progress: Progress) -> None:
    folder = versions.folder(number)
    try:
        ensure_intact(versions, number, progress)
        if not recorded_checksums(folder):
            SavedModelRuntime(folder)  # TensorFlow checks the variables as it loads them
    except InputError as error:
        raise DamagedFile(f"{error} Nothing was published; --to chooses another version.") from error


def _version_to_restore(versions: Versions, to: int | None) -> int:
    number = versions.previous if to is None else to
    choices = f"It keeps {', '.join(map(str, versions.retained))}"
    if number is None:
        cause = f"there is no earlier model than that of version {versions.serving}"
        fix = f"{choices}; --to also takes one that was rolled back."
        raise bad_input(versions.root.serving(versions.name), cause, fix)
    if number not in versions.retained:
        raise bad_input("--to", f"{versions.name} has no version {number}", f"{choices}.")
    if versions.retained[number].model == versions.serving_model:
        raise bad_input("--to", f"the model of version {number} is being served", f"{choices}; choose another.")
    return number


def _has_versions(versions: Versions) -> bool:
    return bool(versions.retained or incomplete_versions(versions))


def _only_name(root: Root) -> str:
    """The one name that the root serves."""
    names = [name for name in root.names() if _has_versions(Versions(root, name))]
    if len(names) > 1:
        raise bad_input(root.location, f"it serves {', '.join(names)}", "Choose one with --name.")
    if not names:
        raise bad_input(root.location, "no version has been published", "There is nothing to roll back.")
    return names[0]
