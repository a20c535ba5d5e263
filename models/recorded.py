"""Check a SavedModel against the checksums that its root has recorded. A copy outside a root has none.

This reads a few of `store`'s files by their paths, because whatever opens a model needs the check, and lies below it.
"""

import os
import re
import shlex
from collections.abc import Collection

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.core.storage.checksums import Checksums, faults_in
from shardline.core.storage.stored import DamagedFile, Stored

_VERSION = re.compile(r"(?s)(?P<root>.*)/serving/(?P<name>[^/]+)/(?P<number>\d+)")
_IN_ARTIFACT = re.compile(r"(?s)(?P<artifact>.*/(trainer|evaluator)/[0-9a-f]+)/Format-Serving")
_FOLDER_IN_ARTIFACT = "Format-Serving/"
_FINGERPRINT = "fingerprint.pb"  # TensorFlow gives each export another


class _Record(Stored):
    """What is needed here of a manifest, or of a version's reservation."""

    files: Checksums = {}  # noqa: RUF012
    key: str = ""
    artifacts: list[str] = []  # noqa: RUF012
    run_id: str = ""
    removed: bool = False

    @property
    def model_files(self) -> Checksums:
        """Of a manifest: the checksums of its SavedModel."""
        names = [name for name in self.files if name.startswith(_FOLDER_IN_ARTIFACT)]
        return {name.removeprefix(_FOLDER_IN_ARTIFACT): self.files[name] for name in names}


def recorded_checksums(model: str) -> Checksums:
    """What the model's files were when they were written. Empty if that is not known."""
    if version := _VERSION.fullmatch(_real(model)):
        return _of_version(model, version["root"], version["name"], version["number"])
    if match := _IN_ARTIFACT.fullmatch(_real(model)):
        manifest = _read(match["artifact"], "manifest.json")
        return manifest.model_files if manifest else {}
    return {}


def require_intact(model: str, may_lack: Collection[str] = ()) -> None:
    """Raise DamagedFile if a file is not as it was recorded. The files `may_lack` need not be there."""
    for fault in faults_in(model, recorded_checksums(model)):
        if fault.state == "missing" and fault.file.endswith(tuple(may_lack)):
            continue
        if version := _VERSION.fullmatch(_real(model)):
            command = f"shardline verify --root {shlex.quote(version['root'])} --repair"
            raise DamagedFile(f"{fault}. `{command}` restores it, if the root holds an intact copy.")
        raise DamagedFile(f"{fault}. {way_forward(model)}")


def way_forward(model: str) -> str:
    """What to do about a damaged model that cannot be restored from its root."""
    if version := _VERSION.fullmatch(_real(model)):
        return f"Put it back from a backup, or delete the folder {model} to go on without version {version['number']}."
    if _IN_ARTIFACT.fullmatch(_real(model)):
        return "Run the pipeline again: it writes the model anew."
    return "Copy the whole folder again."


def _real(model: str) -> str:
    """A link to a version leads into its root. A serving folder that is itself a link leads out of it."""
    if storage.is_remote(model) or _VERSION.fullmatch(model):
        return model
    return os.path.realpath(model)


def _of_version(model: str, root: str, name: str, number: str) -> Checksums:
    folder = f"{root}/names/{name}/versions"
    reservation = _read(folder, f"{number}.json") or _read(folder, f"copies/{number}.json")
    if reservation is None or reservation.removed:
        return {}
    return reservation.files or _of_evaluation(model, root, reservation)


def _of_evaluation(model: str, root: str, reservation: _Record) -> Checksums:
    """An earlier release gave a version no checksums. It is a copy of the Evaluator's model, which has them."""
    artifact = next((folder for folder in reservation.artifacts if folder.startswith("evaluator/")), None)
    if artifact is None:
        return {}
    manifest = _read(root, f"{artifact}/manifest.json")
    in_artifact = manifest.model_files if manifest else {}
    of_run = _read(root, f"runs/{reservation.run_id}/evaluator.manifest.json")
    in_run = of_run.model_files if of_run and artifact == f"evaluator/{of_run.key}" else {}
    if in_run == in_artifact:
        return in_run

    # Either manifest may be damaged. The artifact may also have been built again since, from another export.
    faults = faults_in(model, in_artifact)
    if in_artifact and not faults:
        return in_artifact
    has_other_fingerprint = (storage.join(model, _FINGERPRINT), "damaged") in faults
    is_another_export = has_other_fingerprint and len(faults) > 1
    if in_run or is_another_export:
        return in_run
    return in_artifact


def _read(folder: str, name: str) -> _Record | None:
    """None if it is missing or damaged, or if this account may read only the serving folder."""
    try:
        return _Record.read(f"{folder}/{name}")
    except (FileNotFoundError, NotADirectoryError, PermissionError, InputError):
        return None
