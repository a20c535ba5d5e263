"""Write YOLO11n as Ultralytics exports it to ONNX: FILE HEIGHT WIDTH CLASSES. Its speed needs no trained weights."""

import sys
from pathlib import Path

from ultralytics.engine.exporter import Exporter
from ultralytics.nn.tasks import DetectionModel


def main() -> None:
    file, *numbers = sys.argv[1:]
    height, width, classes = map(int, numbers)
    model = DetectionModel("yolo11n.yaml", nc=classes, verbose=False)
    model.task = "detect"
    model.pt_path = str(Path(file).with_suffix(".pt"))  # the export is written beside it
    # ONNX Runtime simplifies the graph as it loads it.
    options = {"format": "onnx", "imgsz": [height, width], "batch": 1, "simplify": False, "device": "cpu"}
    Exporter(overrides=options)(model=model)


if __name__ == "__main__":
    main()
