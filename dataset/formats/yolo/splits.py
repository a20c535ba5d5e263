"""The splits that data.yaml gives by path."""

import posixpath
from collections import defaultdict
from typing import Any

from shardline.core.text.display import quoted
from shardline.dataset.annotations import Annotated, Findings
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_lists import apply_lists, listed_images
from shardline.dataset.files.split_names import split_named


def apply_config(
    files: DataFiles, name: str, config: dict[str, Any], images: list[Annotated], findings: Findings
) -> bool:
    """Give the images their splits if the paths hold some out, and say whether they do."""
    members: dict[str, set[str]] = defaultdict(set)
    not_found = {}
    for key, value in config.items():
        split = split_named(key, strict=True)
        if not split:
            continue
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, str) and path.strip():
                found = _images_at(files, name, path, findings)
                members[split] |= found
                if not found:
                    not_found[split] = path

    # Exports name a test folder whether there is one or not.
    not_found.pop("test", None)
    for path in not_found.values():
        findings.warn("split_not_followed", name, f"there are no images at its path {quoted(path)}")
    if members["train"] and members["train"] == members["eval"]:
        findings.warn("split_not_followed", name, "it validates on the training images, which holds nothing out")
    return apply_lists(images, members, findings)


def _images_at(files: DataFiles, config: str, path: str, findings: Findings) -> set[str]:
    """The path was written on another machine or for another folder, so the longest ending that exists here counts."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    names_a_split = any(map(split_named, parts))
    for start in range(len(parts)):
        ending = parts[start:]
        if names_a_split and not any(map(split_named, ending)):
            break  # what is left of valid/images would match every split
        for base in (posixpath.dirname(config), ""):
            place = posixpath.join(base, *ending)
            if place in files.sizes:
                return listed_images(files, place, files.whole_set_text(place, findings).split("\n"), findings)
            if inside := {image for image in files.images if image.startswith(place + "/")}:
                return inside
    return set()
