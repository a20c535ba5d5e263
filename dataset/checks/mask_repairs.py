"""Check an object's mask against its image and its box. An object whose mask is of no use keeps its box."""

import numpy as np

from shardline.core.data.dataset import Dataset
from shardline.core.data.masks import Corners, Mask, Outline, RunLengths, Size
from shardline.core.errors import bad_input
from shardline.dataset.drawn_masks import inside_image, pixels_of

_SAME_SHAPE = 0.02  # by which the ratio of a bitmap's sides may differ from its image's
_LEAST_IOU = 0.1  # of the stated box and the mask's own. Below it they are in other units, or of other objects


def fitted_mask(mask: Mask, box: Corners, frame: tuple[int, int], size: Size) -> tuple[Mask, list[float]]:
    """The mask in 0–1 of the image, and the box around it. ValueError says why there is none.

    `frame` is the image's height and width in the units of an outline, and `size` in pixels.
    """
    if isinstance(mask, Outline):
        mask = inside_image(mask, frame, size)
        if not mask.polygons:
            raise ValueError("it is damaged, or encloses nothing inside the picture")
        xmin, ymin, xmax, ymax = mask.bounds
    else:
        pixels = pixels_of(mask, size)
        height, width = pixels.shape
        if abs(width / height * size[0] / size[1] - 1) > _SAME_SHAPE:
            raise ValueError(f"it is {width}×{height}, but the picture is {size[1]}×{size[0]}")
        if not pixels.any():
            raise ValueError("it is empty")
        mask = RunLengths.of(pixels)
        xmin, ymin, xmax, ymax = np.divide(mask.pixel_bounds, (width, height) * 2).tolist()
    corners = [ymin, xmin, ymax, xmax]
    # Each is a pixel larger all round, since tools differ by that much, which for a thin object is all of it.
    both = np.array([box, corners]) * (size * 2) + (-1, -1, 1, 1)
    shared = (both[:, 2:].min(axis=0) - both[:, :2].max(axis=0)).clip(min=0).prod()
    if shared < _LEAST_IOU * ((both[:, 2:] - both[:, :2]).prod(axis=1).sum() - shared):
        raise ValueError("it lies elsewhere, or is in other units")
    return mask, corners


def turned_mask(mask: Mask | None, transposed: bool, mirrored: list[bool]) -> Mask | None:
    """Transposed first, and then `mirrored` in y and in x."""
    if isinstance(mask, Outline):
        rings = (np.reshape(polygon, (-1, 2))[:, :: -1 if transposed else 1] for polygon in mask.polygons)
        return Outline(tuple(tuple(np.where(mirrored[::-1], 1 - ring, ring).ravel().tolist()) for ring in rings))
    if isinstance(mask, RunLengths):
        pixels = pixels_of(mask, mask.size)
        return RunLengths.of(np.flip(pixels.T if transposed else pixels, tuple(np.flatnonzero(mirrored).tolist())))
    return None


def require_masks(dataset: Dataset, data: str) -> None:
    """Of data that the user wants masks from. Those of one split cannot stand in for another's."""
    splits = {example.split for example in dataset.examples if len(example.instances)}
    masked = {example.split for example in dataset.examples if example.instances.masks is not None}
    if lacking := (splits & {"train", "eval"} if masked else splits) - masked:
        where = f"the {max(lacking)} split" if masked else f"the data, read as {dataset.format},"
        cause = f"no object of {where} has a usable outline or mask, which data.task={dataset.task} needs"
        fix = "Give polygons or masks as COCO, YOLO, LabelMe, CVAT or Label Studio, or set data.task=detection."
        raise bad_input(data, cause, fix)
