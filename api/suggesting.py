"""Choosing what to label next."""

import os
from typing import TYPE_CHECKING

from shardline.arguments import LabelFormat, Location, Locations, ModelLike, require_between, require_creatable
from shardline.core import storage
from shardline.core.console import progress_bar
from shardline.core.errors import bad_input

if TYPE_CHECKING:
    from shardline.tools.model.suggest.result import SuggestResult

MOST_SUGGESTIONS = 10_000  # each is compared with every other


def suggest(
    model: ModelLike, images: Locations, *, count: int = 20, out: Location | None = None, to: LabelFormat | None = None
) -> "SuggestResult":
    """Pick the images or frames that are most worth labelling. With `out`, write them there with pre-labels.

    >>> [(one.file, one.reason) for one in shardline.suggest(model, "unlabelled", count=20).suggestions]
    """
    from shardline.inference.model import runtime_of
    from shardline.tools.model.suggest.job import suggest_images

    require_between("--count", count, 1, MOST_SUGGESTIONS)
    if to and not out:
        raise bad_input("--to", "it is the format of pre-labels", "Add --out DIR.")
    folder = storage.absolute(out) if out else None
    if folder:
        if storage.is_remote(folder):
            raise bad_input(folder, "labelling tools work on local files", "Give --out a local folder.")
        require_creatable(folder, "--out")
    locations = [os.fspath(one) for one in ([images] if isinstance(images, str | os.PathLike) else images)]
    with progress_bar("suggest") as progress:
        return suggest_images(runtime_of(model), locations, count, folder, to, progress)
