"""The choices of `shardline convert --to`."""

from enum import StrEnum


class TargetName(StrEnum):
    coco = "coco"
    yolo = "yolo"
    voc = "voc"
    csv = "csv"
    folders = "folders"
