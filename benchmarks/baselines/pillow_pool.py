"""The least that Transform could cost: decode, resize and encode in a thread pool, into one file."""

import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image


def resize_all(folder: str, side: int, quality: int, threads: int) -> int:
    """Returns the number of bytes written."""

    def resize(file: Path) -> bytes:
        image = Image.open(file)
        image.draft("RGB", (side, side))
        resized = image.resize((side, side), Image.Resampling.BILINEAR)
        buffer = io.BytesIO()
        resized.save(buffer, "JPEG", quality=quality, subsampling=0)
        return buffer.getvalue()

    with ThreadPoolExecutor(threads) as pool, tempfile.TemporaryFile() as out:
        encoded_images = pool.map(resize, Path(folder).glob("*/*.jpg"))
        return sum(out.write(encoded) for encoded in encoded_images)
