"""What a model name remembers from run to run, in `<root>/names/<name>/`. Its versions are in `versions`."""

from shardline.core.data.dataset import TaskName
from shardline.core.storage.stored import Stored
from shardline.models.tiling import Tiling


class NameRecord(Stored):
    """The task and classes of the latest data under this name."""

    task: TaskName
    classes: list[str]
    chooses_model: bool = False  # a name from before Shardline chose a model keeps the one that was the default


class ChosenModel(Stored):
    """The model that the first data under this name led to."""

    name: str


class ChosenSize(Stored):
    """The image size and tiling that the first data under this name led to, for one preset.

    A classifier may have two: that of its records, and that of its network's input.
    """

    image_size: tuple[int, int]
    tiling: Tiling | None = None


class KeptSplits(Stored):
    """The split that Shardline gave each image under this name, including images that have gone since."""

    group_by: str | None
    shares: dict[str, float] = {"eval": 0.2}  # noqa: RUF012  # of the held-out splits
    by_md5: dict[str, str] = {}  # noqa: RUF012
    by_file: dict[str, str] = {}  # noqa: RUF012  # recognises an image that has been edited
    looks: dict[str, str] = {}  # noqa: RUF012  # by MD5; recognises one that has been saved again
