"""What the release's Evaluator computes from predictions. It runs in the release's environment, with its modules."""

import json
import sys
import time
from importlib import import_module

from benchmarks.scoring.generated import HEIGHT, LABELS, WIDTH, box_rows, detections


def main(images: int) -> None:
    dataset = import_module("shardline.core.dataset")
    differences = import_module("shardline.components.comparison").differences
    gate = import_module("shardline.core.settings").GateSettings()
    task = import_module("shardline.tasks").TASKS["detection"]
    boxes = [tuple(dataset.Box(*row) for row in box_rows(image)) for image in range(images)]
    examples = [dataset.Example("", None, "", HEIGHT, WIDTH, "eval", image_boxes) for image_boxes in boxes]
    candidate = [detections(image, model=1) for image in range(images)]
    served = [detections(image, model=2) for image in range(images)]

    started = time.perf_counter()
    thresholds = task.thresholds(examples, candidate, LABELS)
    task.review(examples, candidate, LABELS, thresholds)
    scores = task.score(examples, candidate, LABELS)
    alone = time.perf_counter() - started
    differences(task, examples, candidate, served, LABELS, gate)
    compared = time.perf_counter() - started
    print(json.dumps({"alone": alone, "compared": compared, "scores": scores.overall}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
