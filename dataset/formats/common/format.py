"""The interface of a label format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shardline.core.data.dataset import Family
from shardline.dataset.annotations import Annotated, Findings, Reading, label_counts
from shardline.dataset.files.data_files import DataFiles

# Its second argument has the classes that come first, in that order, in a format that lists its classes.
Writer = Callable[[Sequence[Annotated], Sequence[str]], dict[str, bytes]]


def class_list(images: Sequence[Annotated], classes: Sequence[str]) -> list[str]:
    """`classes`, and then the other labels of the boxes in name order."""
    return [*classes, *sorted(label_counts(images).keys() - set(classes))]


@dataclass(frozen=True)
class Format:
    name: str
    """Its value of `data.format`."""

    description: str
    """Ends the sentence "Shardline looked for: ..."."""

    tasks: tuple[Family, ...]
    """The families of tasks whose labels it can hold."""

    find: Callable[[DataFiles], list[str]]
    """List the files whose content is in this format. Every format is asked, so it must be quick."""

    read: Callable[[DataFiles, list[str], Findings], Reading]
    """Read the files that `find` listed. A fault in one image's labels is a finding, and a wider one an InputError."""

    write: Writer | None = None
    """Give the label files, by relative path, for images that have a size and boxes in pixels. It stores nothing."""

    suffixes: tuple[str, ...] = ()
    """A file with one of these that the user names and no format finds is read anyway, to say what is wrong with it."""

    embeds_images: bool = False
    """Its files hold the images themselves, so image files and split lists beside them are not part of the data."""

    labels_are_folders: bool = False
    """Folder names are its labels. Nearly any data has folders, so it is used only where no other format is found."""
