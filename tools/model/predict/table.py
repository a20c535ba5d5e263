"""The answers as one CSV file."""

import csv
import os
from contextlib import ExitStack
from typing import IO, Any

from pycocotools import mask as coco

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.storage.growing import growing_file
from shardline.core.text.display import counted
from shardline.dataset.formats.tables.cells import guard
from shardline.inference.result import Result
from shardline.tasks.task import Task

CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Table:
    """A row for each answer, and one without a label for an image that has none. The file begins with its first row."""

    def __init__(self, location: str, cleanup: ExitStack, has_frames: bool, has_tracks: bool, task: Task) -> None:
        if os.path.lexists(location) or storage.is_file(location) or storage.is_folder(location):
            raise bad_input(location, "it exists already", "Remove it, or give --csv another file name.")
        self._location = location
        self._cleanup = cleanup
        self._columns = ["file", *has_frames * ("frame", "time"), *has_tracks * ("track",), "label", "score"]
        self._columns += [*task.has_boxes * CORNERS, *task.has_masks * ("area",), "unfamiliar"]
        self._file: IO[str] | None = None
        self._rows = 0

    def add(self, result: Result) -> None:
        entry = result.to_dict()
        entry["file"] = guard(entry["file"])
        rows = [entry | _cells(prediction) for prediction in entry["predictions"]]
        if not rows and result.frame is None:
            rows = [entry]
        is_first = self._file is None
        if self._file is None:
            path = self._cleanup.enter_context(growing_file(self._location))
            opened = open(path, "x", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
            self._file = self._cleanup.enter_context(opened)
        writer = csv.DictWriter(self._file, self._columns, extrasaction="ignore")
        if is_first:
            writer.writeheader()
        writer.writerows(rows)
        self._file.flush()  # so that another program can follow a camera's table
        self._rows += len(rows)

    def notes(self) -> list[str]:
        return [f"Wrote {counted(self._rows, 'row')} to {self._location}"] if self._file else []


def _cells(prediction: dict[str, Any]) -> dict[str, Any]:
    corners = dict(zip(CORNERS, prediction.get("xyxy", ()), strict=False))
    area = {"area": coco.area(prediction["mask"])} if "mask" in prediction else {}
    return prediction | corners | area | {"label": guard(prediction["label"]), "score": round(prediction["score"], 4)}
