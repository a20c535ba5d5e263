"""The least that Transform could cost: decode, resize and encode in a thread pool, into one file."""

import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image


def resize_all(folder: str, side: int, quality: int, threads: int) -> int:
    def resize(file: Path) -> bytes:
        image, buffer = Image.open(file), io.BytesIO()
        image.draft("RGB", (side, side))
        image.resize((side, side), Image.Resampling.BILINEAR).save(buffer, "JPEG", quality=quality, subsampling=0)
        return buffer.getvalue()

    with ThreadPoolExecutor(threads) as pool, tempfile.TemporaryFile() as out:
        return sum(map(out.write, pool.map(resize, Path(folder).glob("*/*.jpg"))))
