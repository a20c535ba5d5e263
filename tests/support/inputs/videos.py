"""Video files as cameras and editors save them."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

from shardline.inference.video.opening import open_frames

MILLISECOND = Fraction(1, 1000)


def save_video(
    path, frames, times=None, codec="libx264", rotation=0, mirrored=False, options=None, rate=10, **stream_fields
):
    """`frames` are RGB arrays as stored, and `times` are in seconds: by default, `rate` frames a second."""
    with av.open(f"file:{path}", "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=rate)
        stream.height, stream.width, _ = frames[0].shape
        stream.pix_fmt = "yuv420p"
        if times:
            stream.codec_context.time_base = MILLISECOND
        for name, value in stream_fields.items():
            setattr(stream.codec_context, name, value)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            if times:
                frame.pts = round(times[index] / MILLISECOND)
                frame.time_base = MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def save_animation(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def noise(count, height=48, width=64):
    """Frames that do not compress, so that each takes an equal share of its file."""
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


def read_frames(path):
    with open_frames(str(path)) as video:
        return [frame for batch in video.batches(8) for frame in batch]
