"""The split that a table gives each row."""

from collections.abc import Iterable, Mapping

from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, is_set
from shardline.dataset.files.split_names import split_named


def split_of_row(cells: Mapping[str, str]) -> str | None:
    """`cells` are by column."""
    if split := split_named(cells.get("split", "")) or split_named(cells.get("other_split", ""), strict=True):
        return split
    if cells.get("is_eval"):
        return "eval" if is_set(cells["is_eval"]) else "train"
    return None


def warn_of_unknown_splits(values: Iterable[str], origin: str, findings: Findings) -> None:
    if unknown := sorted(value for value in set(values) if value and not split_named(value)):
        message = f"the split {quoted(unknown[0])} is not train, val or test, so it is not followed"
        findings.warn("split_not_followed", origin, message)
