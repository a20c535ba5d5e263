"""What is in one image, whether a person or a model says so: the one type from a label file's reader to a result."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False, slots=True)
class Instances:
    """Parallel arrays, with a row for each object, or for each class of the whole image.

    Corners are always in the order ymin, xmin, ymax, xmax, as in records and in the serving signature. Past the data's
    checks they are in 0–1 of the upright image.
    """

    classes: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # label-map ids; from a reader, names
    boxes: np.ndarray | None = None  # N×4. None where the classes are those of the whole image
    scores: np.ndarray | None = None  # in 0–1, from a model
    difficult: np.ndarray | None = None  # these two are flags, from people's labels
    crowd: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Self:
        """The rows that a mask, a slice or some positions select."""
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})
