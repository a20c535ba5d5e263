"""From a decoded frame to the pixels that a player shows."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, VideoReformatter

_HDR_CURVES = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)  # HLG, which phones record, and PQ
_MOST_STRETCH = 4  # no real format's pixels are further from square
_UNTAGGED = 2  # as a frame's colour space


class Display:
    """Turns, mirrors and stretches a video's frames as its metadata says, and converts them to ordinary RGB."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None) -> None:
        self._reformatter = VideoReformatter()  # it keeps its colour tables from one frame to the next
        self._stretch = Fraction(1)
        if pixel_aspect and 1 / _MOST_STRETCH <= pixel_aspect <= _MOST_STRETCH:
            self._stretch = pixel_aspect
        # Only the first frame is asked: a frame whose side data has been read stays until a garbage collection.
        matrix = first.side_data.get("DISPLAYMATRIX")
        self._matrix = np.eye(2) if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]

    def pixels(self, frame: av.VideoFrame) -> np.ndarray:
        is_hdr = frame.color_trc in _HDR_CURVES
        rgb = self._reformatter.reformat(
            frame,
            width=max(1, round(frame.width * self._stretch)),
            format="rgb24",
            src_colorspace=Colorspace.ITU709 if frame.colorspace == _UNTAGGED and _is_hd(frame) else None,
            dst_color_trc=ColorTrc.BT709 if is_hdr else None,
            dst_color_primaries=ColorPrimaries.BT709 if is_hdr else None,
        )
        return np.ascontiguousarray(self._upright(rgb.to_ndarray()))

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        """The matrix takes a stored position (x, y), as a row, to the one where it is shown."""
        (x_from_x, y_from_x), (x_from_y, y_from_y) = self._matrix.tolist()
        if abs(x_from_y) > abs(x_from_x):
            pixels = pixels.transpose(1, 0, 2)
            x_direction = x_from_y
            y_direction = y_from_x
        else:
            x_direction = x_from_x
            y_direction = y_from_y
        if x_direction < 0:
            pixels = pixels[:, ::-1]
        if y_direction < 0:
            pixels = pixels[::-1]
        return pixels


def _is_hd(frame: av.VideoFrame) -> bool:
    """Players take untagged video for BT.709 if it is larger than PAL's, whereas FFmpeg always takes it for BT.601."""
    shorter, longer = sorted((frame.width, frame.height))
    return longer >= 1280 or shorter > 576
