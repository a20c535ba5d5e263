"""What a model name remembers from run to run, in `<root>/names/<name>/`. Its versions are in `versions`."""

from shardline.core.data.dataset import TaskName
from shardline.core.storage.stored import Stored


class NameRecord(Stored):
    task: TaskName
    classes: list[str]


class ChosenSize(Stored):
    image_size: tuple[int, int]


class KeptSplits(Stored):
    """The side of every image that Shardline has split under this name, also of those that have gone since."""

    group_by: str | None
    by_md5: dict[str, str] = {}  # noqa: RUF012
    by_file: dict[str, str] = {}  # noqa: RUF012  # for a picture that is saved anew
