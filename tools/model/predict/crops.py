"""What is inside each box, as a JPEG file in its class's folder."""

import os
from itertools import count

from shardline.core import storage
from shardline.core.text.display import counted
from shardline.dataset.formats.folders import folder_name
from shardline.inference.result import Result
from shardline.tools.model.predict.drawings import as_jpeg


class Crops:
    """No file is replaced, and none is written twice."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._count = 0

    def add(self, result: Result, name: str) -> None:
        """`name` is the input's. A crop is called a-1.jpg, clip-frame000012-1.jpg or clip-track3-frame000012.jpg."""
        stem = folder_name(os.path.splitext(name)[0].replace("/", "-"))
        frame = "" if result.frame is None else f"-frame{result.frame:06}"
        for row, (label, crop) in enumerate(zip(result.labels, result.crops(), strict=True)):
            ending = f"{frame}-{row + 1}" if result.track_ids is None else f"-track{result.track_ids[row]}{frame}"
            _keep(storage.join(self._folder, folder_name(label), stem + ending), as_jpeg(crop))
            self._count += 1

    def notes(self) -> list[str]:
        return [f"Saved {counted(self._count, 'crop')} in {self._folder}"]


def _keep(stem: str, jpeg: bytes) -> None:
    for number in count(1):
        path = f"{stem}.jpg" if number == 1 else f"{stem} ({number}).jpg"
        if storage.create(path, jpeg) or (storage.is_file(path) and storage.read_bytes(path) == jpeg):
            return
