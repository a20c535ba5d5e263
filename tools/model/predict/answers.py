"""Answers as text and as JSON. The server's `/predict` gives the same JSON."""

from typing import Any

from shardline.core.images import Size
from shardline.inference.video.frames import Frame
from shardline.tasks.prediction import Answer

Json = dict[str, Any]


def predictions_json(task: str, images: list[Json], skipped: list[Json]) -> Json:
    return {"task": task, "images": images, "skipped": skipped}


def image_json(file: str, size: Size, answers: list[Answer]) -> Json:
    height, width = size
    return {"file": file, "height": height, "width": width, "predictions": [answer.as_json() for answer in answers]}


def frame_json(file: str, frame: Frame, answers: list[Answer]) -> Json:
    height, width, _ = frame.pixels.shape
    place = {"file": file, "frame": frame.index, "time": round(frame.time, 6)}
    return place | image_json(file, (height, width), answers)


def skipped_json(file: str, cause: str) -> Json:
    return {"file": file, "message": cause}


def summarise(answers: list[Answer]) -> str:
    """For example "2 × cat (best 0.91), dog 0.75". The answers come best first."""
    by_label: dict[str, list[Answer]] = {}
    for answer in answers:
        by_label.setdefault(answer.label, []).append(answer)
    parts = []
    for label, group in by_label.items():
        best = group[0]
        if len(group) == 1:
            parts.append(best.caption)
        else:
            parts.append(f"{len(group)} × {label} (best {best.score:.2f})")
    return ", ".join(parts) or "nothing found"
