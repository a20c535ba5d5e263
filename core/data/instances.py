"""What is in one image, whether a person or a model says so: the one type from a label file's reader to a result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from shardline.core.data.masks import Mask, mask_column

SWAP_AXES = [1, 0, 3, 2]  # as an index into corners, it exchanges x and y
SAME_OBJECT_IOU = 0.7


class Box(NamedTuple):
    """One row of `Instances`, to build them from or to loop over."""

    ymin: float
    xmin: float
    ymax: float
    xmax: float
    label: Any  # a label-map id; from a reader, a name
    difficult: bool = False
    crowd: bool = False
    mask: Mask | None = None

    @classmethod
    def from_xyxy(cls, label: str, corners: Iterable[float], difficult: bool = False, crowd: bool = False) -> Self:
        """From the order of most label files: xmin, ymin, xmax, ymax."""
        xmin, ymin, xmax, ymax = corners
        return cls(ymin, xmin, ymax, xmax, label, difficult, crowd)

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        return self.xmin, self.ymin, self.xmax, self.ymax

    @property
    def has_area(self) -> bool:
        return self.xmin != self.xmax and self.ymin != self.ymax

    @property
    def ignored(self) -> bool:
        return self.difficult or self.crowd


class Appearance(NamedTuple):
    """What a model's backbone makes of a whole image."""

    novelty: float  # how far it is from the nearest group of training images
    embedding: np.ndarray | None = None  # of length 1, or a mean of such over tiles. Like images have like ones


@dataclass(frozen=True, eq=False, slots=True)
class Instances:
    """Parallel arrays, with a row for each object, or for each class of the whole image. They may be shared.

    Corners are always in the order ymin, xmin, ymax, xmax, as in records and in the serving signature. Past the data's
    checks they are in 0–1 of the upright image.
    """

    classes: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # label-map ids; from a reader, names
    boxes: np.ndarray | None = None  # N×4. None where the classes are those of the whole image
    scores: np.ndarray | None = None  # in 0–1, from a model
    difficult: np.ndarray | None = None  # these two are flags, from people's labels
    crowd: np.ndarray | None = None
    track_ids: np.ndarray | None = None  # from a tracker: an object keeps its number from frame to frame
    masks: np.ndarray | None = None  # of `Mask`, with None for an object that was given only a box
    appearance: Appearance | None = field(default=None, kw_only=True)  # from a model. It is no column

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any]]) -> Self:
        """From each object's `Box`. Without any, it says that the image shows no object."""
        *corners, labels, difficult, crowd, masks = list(zip(*rows, strict=True)) or [()] * len(Box._fields)
        flags = np.array(difficult, bool), np.array(crowd, bool)
        column = mask_column(masks) if any(masks) else None
        return cls(_class_array(labels), np.array(corners, float).T.copy(), None, *flags, masks=column)

    @staticmethod
    @lru_cache(maxsize=4096)  # so that a class's images share one
    def of_classes(*labels: int | str) -> "Instances":
        """The classes of a whole image."""
        return Instances(_class_array(labels))

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Self:
        """The rows that a mask, a slice or some positions select."""
        columns = (column if column is None else column[rows] for column in self._columns())
        return type(self)(*columns, appearance=self.appearance)  # type: ignore[arg-type]

    def _columns(self) -> list[np.ndarray | None]:
        return [getattr(self, name) for name in self.__match_args__]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instances) and all(map(np.array_equal, self._columns(), other._columns()))  # type: ignore[arg-type]

    def __hash__(self) -> int:
        return hash(tuple(self.classes.tolist()))

    def __reduce__(self) -> tuple[Any, ...]:
        """A large data set is read from a `Spool` many times, and NumPy's own pickles are slow to load."""
        columns = (None if column is None else _pickled(column) for column in self._columns())
        return _unpickled, (self.appearance, *columns)

    @property
    def corners(self) -> np.ndarray:
        """`boxes`, with no rows in place of None."""
        return np.empty((0, 4)) if self.boxes is None else self.boxes

    @property
    def sizes(self) -> np.ndarray:
        """The height and width of each box."""
        return np.asarray(self.corners[:, 2:] - self.corners[:, :2])

    @property
    def shared_areas(self) -> np.ndarray:
        """N×N: the area that each box has in common with each."""
        starts, ends = self.corners[:, :2], self.corners[:, 2:]
        sides = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
        return np.asarray(sides.clip(min=0).prod(axis=2))

    @property
    def image_classes(self) -> tuple[Any, ...]:
        """The classes that the image has as a whole."""
        return tuple(self.classes.tolist()) if self.boxes is None else ()

    def _flags(self) -> list[np.ndarray]:
        return [np.zeros(len(self), bool) if flag is None else flag for flag in (self.difficult, self.crowd)]

    @property
    def ignored(self) -> np.ndarray:
        """Which rows scoring leaves out: they count neither as hits nor as misses."""
        difficult, crowd = self._flags()
        return np.asarray(difficult | crowd)

    @property
    def objects(self) -> Self:
        """Without the regions. Such a row has both flags, and scoring ignores its place for every class."""
        if self.crowd is None or not np.count_nonzero(self.crowd):
            return self
        return self[~np.logical_and(*self._flags())]

    def rows(self) -> list[Box]:
        """Each box with its class, flags and mask."""
        if self.boxes is None:
            return []
        columns = [*self.boxes.T.tolist(), self.classes.tolist(), *(flags.tolist() for flags in self._flags())]
        masks = [None] * len(self) if self.masks is None else self.masks.tolist()
        return list(map(Box._make, zip(*columns, masks, strict=True)))

    def relabelled(self, new_labels: Mapping[Any, Any]) -> Self:
        return replace(self, classes=_class_array([new_labels[label] for label in self.classes.tolist()]))

    def one_for_each_object(self) -> Self:
        """A detector suppresses overlaps only within a class, so it may name one object twice. The first name stays."""
        if self.boxes is None:
            return self
        shared = self.shared_areas
        areas = shared.diagonal()
        repeats = np.triu(shared > SAME_OBJECT_IOU * (areas[:, None] + areas - shared), k=1)
        kept = np.ones(len(self), bool)
        for row in np.flatnonzero(repeats.any(axis=1)):
            kept &= ~(repeats[row] & kept[row])
        return self[kept]

    def clipped(self) -> Self:
        """With the corners kept in 0–1. `np.clip` may lose the sign of a zero, which fingerprints see."""
        return replace(self, boxes=np.where(self.corners < 0, 0.0, np.minimum(self.corners, 1.0)))


def _class_array(labels: Sequence[int | str]) -> np.ndarray:
    """Names stay Python's strings, since NumPy's lose a trailing NUL and all take the room of the longest."""
    return np.array(labels, object if labels and isinstance(labels[0], str) else int)


NO_OBJECTS = Instances.of([])


def _pickled(column: np.ndarray) -> Any:
    return column.tolist() if column.dtype.hasobject else (column.shape, column.dtype.char, column.tobytes())


def _unpickled(appearance: Appearance | None, *columns: Any) -> Instances:
    arrays = [np.array(own, object) if isinstance(own, list) else own and np.ndarray(*own) for own in columns]
    return Instances(*arrays, appearance=appearance)
