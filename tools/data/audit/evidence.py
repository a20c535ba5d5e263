"""What the network says about a data set's images, before any label is judged by it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shardline.core.data.instances import Instances


class Place(NamedTuple):
    """Where a label is."""

    name: str  # of the image
    box: int | None = None  # its position among the image's boxes; None for the class of a whole image


@dataclass
class Evidence:
    vectors: dict[Place, np.ndarray] = field(default_factory=dict)  # pooled features
    content_width: int | None = None  # of a whole image's vector, the part before its layout
    detections: dict[str, Instances] = field(default_factory=dict)  # by image, from a detector that has not seen it
