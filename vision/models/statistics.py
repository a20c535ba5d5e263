"""The facts about a training split from which anchors and the schedule follow."""

from pydantic import BaseModel

from shardline.core.data.dataset import Dataset


class Statistics(BaseModel, frozen=True):
    most_boxes: int = 0  # in one image, of any split
    box_sides: tuple[float, ...] = ()  # 2nd and 98th percentile of the root of the area, in input pixels
    box_shapes: tuple[float, ...] = ()  # 10th, 50th and 90th percentile of width over height


def statistics_of(dataset: Dataset, size: tuple[int, int]) -> Statistics:
    # Not at the top: every process reads manifests, and most need neither NumPy nor Pillow.
    import numpy as np

    from shardline.vision.models.sizing import box_sizes

    sizes = box_sizes(dataset.split("train"), size).clip(min=1e-3)
    if not len(sizes):
        return Statistics()
    return Statistics(
        most_boxes=max(len(example.boxes) for example in dataset.examples),
        box_sides=tuple(np.percentile(np.sqrt(sizes.prod(axis=1)), [2, 98]).round(2).tolist()),
        box_shapes=tuple(np.percentile(sizes[:, 1] / sizes[:, 0], [10, 50, 90]).round(3).tolist()),
    )
