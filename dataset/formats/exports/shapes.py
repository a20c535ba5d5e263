"""The boxes and masks of shapes that are not upright rectangles."""

import cmath
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from shardline.core.data.instances import Box
from shardline.dataset.annotations import around
from shardline.dataset.drawn_masks import polygon_box, union

_UNIT_CIRCLE = [cmath.rect(1, math.tau * step / 64) for step in range(64)]


def around_ellipse(label: str, centre: tuple[float, float], radii: tuple[float, float], degrees: float = 0) -> Box:
    x, y = centre
    radius_x, radius_y = radii
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    half_width = math.hypot(radius_x * cosine, radius_y * sine)
    half_height = math.hypot(radius_x * sine, radius_y * cosine)
    rim = [complex(radius_x * point.real, radius_y * point.imag) * complex(cosine, sine) for point in _UNIT_CIRCLE]
    mask = polygon_box(label, [x + point.real for point in rim], [y + point.imag for point in rim]).mask
    return Box(y - half_height, x - half_width, y + half_height, x + half_width, label, mask=mask)


def join_groups(boxes: Iterable[tuple[Box, Hashable]]) -> list[Box]:
    """Outlines of one class and group are the visible parts of one object. A group of None is no group."""
    joined = []
    groups = defaultdict(list)
    for box, group in boxes:
        if group is None:
            joined.append(box)
        else:
            groups[box.label, group].append(box)
    for (label, _), parts in groups.items():
        xs = [x for part in parts for x in (part.xmin, part.xmax)]
        ys = [y for part in parts for y in (part.ymin, part.ymax)]
        masks = [part.mask for part in parts if part.mask]
        mask = union(masks) if len(masks) == len(parts) else None
        joined.append(around(label, xs, ys)._replace(difficult=parts[0].difficult, crowd=parts[0].crowd, mask=mask))
    return joined
