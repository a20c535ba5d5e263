"""One file that gives every image's split: rows of an image and its split, or JSON with a list for each split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from shardline.dataset import limits
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_lists import listed_images
from shardline.dataset.files.split_names import split_named

_SPLIT_WORD = re.compile(r"(?i)train|val|test")
_MOST_BYTES = 200 * limits.MB


def read_split_table(files: DataFiles, name: str) -> dict[str, set[str]]:
    """The images of each split. Empty if the file is something else."""
    if files.sizes[name] > _MOST_BYTES or not _SPLIT_WORD.search(files.head(name)):
        return {}
    text = files.whole_set_text(name, Findings())
    pairs = _pairs_in_json(text) if name.lower().endswith(".json") else _pairs_in_rows(files, text)
    references = defaultdict(list)
    for reference, split in pairs:
        references[split].append(reference)
    members = {split: listed_images(files, name, listed, Findings()) for split, listed in references.items()}
    covers_most = sum(map(len, members.values())) > (len(files.images) - len(files.masks)) / 2
    return members if members.get("train") and covers_most else {}


def _pairs_in_json(text: str) -> Iterator[tuple[str, str]]:
    """From {"train": ["7.jpg"]} or {"7.jpg": "train"}."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return
    for key, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, str) and (split := split_named(value, strict=True)):
            yield key, split
        elif isinstance(value, list) and (split := split_named(key)):
            yield from ((str(entry), split) for entry in value if isinstance(entry, str | int))


def _pairs_in_rows(files: DataFiles, text: str) -> Iterator[tuple[str, str]]:
    """From rows in which one cell is an image and one a split."""
    for line in text.split("\n"):
        cells = re.split(r"[,;\t|]", line)
        if len(cells) == 1:
            cells = line.rsplit(maxsplit=1)
        cells = [cell.strip(" \"'") for cell in cells]
        splits = {split for cell in cells if (split := split_named(cell, strict=True)) and not files.index.has(cell)}
        references = sorted((cell for cell in cells if files.index.has(cell)), key=str.isdigit)  # not a row's number
        if references and len(splits) == 1:
            yield references[0], splits.pop()
