"""A mask as an SVG path, which takes a few hundred bytes of a page however large the mask is."""

import os

import numpy as np

from shardline.core.data.masks import Corners, Mask
from shardline.core.process import borrowed_environment

with borrowed_environment(dict(os.environ)):  # the import sets variables
    import cv2

SIDE = 100  # the box is a square of this size in the path's units
TOLERANCE = 0.8


def svg_path(mask: Mask, box: Corners) -> str:
    """Its parts and holes, for the fill rule "evenodd". The points are the centres of pixels, from 0 to SIDE - 1."""
    contours, _ = cv2.findContours(
        mask.within(box, (SIDE, SIDE)).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    rings = (cv2.approxPolyDP(contour, TOLERANCE, closed=True) for contour in contours)
    return "".join(f"M{' '.join(map(str, ring.ravel().tolist()))}z" for ring in rings if len(ring) > 2)
