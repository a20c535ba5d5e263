"""Which format a data set is in."""

from collections import Counter
from types import ModuleType

from shardline.core.errors import InputError, bad_input
from shardline.core.text.strings import counted, printable
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import UNSUPPORTED_IMAGES, DataFiles
from shardline.dataset.formats import coco, csv_table, folders, tfrecords, voc, yolo

# In order of preference: boxes before class folders.
FORMATS: dict[str, ModuleType] = {
    "voc": voc,
    "coco": coco,
    "yolo": yolo,
    "csv": csv_table,
    "tfrecord": tfrecords,
    "folders": folders,
}
_LOOKED_FOR = {
    "voc": "Pascal VOC XML",
    "coco": "COCO JSON",
    "yolo": "YOLO text files",
    "csv": "a CSV with the columns filename, class, xmin, ymin, xmax and ymax",
    "tfrecord": "TFRecords",
    "folders": "two or more class folders",
}
_LABEL_SUFFIXES = (".xml", ".json", ".csv", ".tsv", ".xlsx", ".jsonl")


def detect_format(files: DataFiles, findings: Findings) -> tuple[str, list[str]]:
    """The format and its files."""
    allowed = _allowed(files)
    found = {name: names for name in allowed if name != "folders" and (names := FORMATS[name].find(files))}
    if found:
        chosen, *others = found
        if chosen == "tfrecord" and "folders" in allowed and folders.find(files):
            others.append("folders")
        if others:
            message = f"read as {chosen}; it also holds {' and '.join(others)}, which data.format would choose"
            findings.warn("several_formats", "", message)
        return chosen, found[chosen]
    if "folders" in allowed and (names := folders.find(files)):
        if len(allowed) > 2 and (unread := files.ending_in(*_LABEL_SUFFIXES)):
            findings.warn("unread_labels", unread[0], "holds no boxes in a known format, so folders give the classes")
        return "folders", names
    raise _nothing_found(files, allowed)


def _allowed(files: DataFiles) -> list[str]:
    settings = files.settings
    allowed: list[str] = list(FORMATS) if settings.format == "auto" else [settings.format]
    if settings.train_records or settings.eval_records:
        allowed = [name for name in allowed if name == "tfrecord"]
    if settings.task == "classification":
        allowed = [name for name in allowed if name in ("tfrecord", "folders")]
    elif settings.task == "detection" or (files.annotation_scope and settings.format == "auto"):
        allowed = [name for name in allowed if name != "folders"]
    if not allowed:
        cause = f"{settings.format} does not go with data.task={settings.task} or the records named in the settings"
        raise bad_input("data.format", cause, "Leave it at auto.")
    return allowed


def _nothing_found(files: DataFiles, allowed: list[str]) -> InputError:
    where = files.where(files.annotation_scope) if files.annotation_scope else files.data
    if not files.images and (archives := files.ending_in(".zip")):
        return bad_input(where, "it holds a zip but no images", f"Give {files.where(archives[0])} as DATA.")
    kinds = Counter(name.rpartition(".")[2].lower() for name in files.annotations(*_LABEL_SUFFIXES, ".txt"))
    holds = ", ".join(
        [counted(len(files.images), "image"), *(counted(n, f".{kind} file") for kind, n in kinds.items())]
    )
    if unread := files.annotations(*_LABEL_SUFFIXES):
        holds += f"; {printable(unread[0])} is {'in no known layout' if files.sizes[unread[0]] else 'empty'}"
    if unsupported := files.ending_in(*UNSUPPORTED_IMAGES):
        holds += f"; pictures such as {printable(unsupported[0])} must be converted to JPEG first"
    wanted = "; ".join(_LOOKED_FOR[name] for name in allowed)
    return bad_input(where, f"no labels were found ({holds})", f"Shardline looked for: {wanted}.")
