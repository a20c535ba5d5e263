"""What the Evaluator computes from predictions. It includes the intervals and AP by size, which the release lacks."""

import json
import sys
import time

from benchmarks.scoring.generated import HEIGHT, LABELS, WIDTH, box_rows, detections
from shardline.core.data.dataset import Box, Example
from shardline.core.data.sources import Source
from shardline.core.settings.schema import GateSettings
from shardline.evaluation.assessment import assess
from shardline.evaluation.comparison import differences
from shardline.evaluation.report.sections import gallery_entries
from shardline.tasks import TASKS
from shardline.tasks.prediction import Prediction


def main(images: int) -> None:
    task = TASKS["detection"]
    boxes = [tuple(Box(*row) for row in box_rows(image)) for image in range(images)]
    examples = [Example("", Source(""), "", HEIGHT, WIDTH, "eval", image_boxes) for image_boxes in boxes]
    candidate = [Prediction.from_signature(detections(image, model=1)) for image in range(images)]
    served = [Prediction.from_signature(detections(image, model=2)) for image in range(images)]

    started = time.perf_counter()
    [split] = assess(task, LABELS, {"eval": examples}, candidate).splits
    gallery_entries(split.review, task.has_boxes)
    split.grades.by_size()
    alone = time.perf_counter() - started
    differences(
        task, examples, split.grades.credits, task.grade(examples, served, LABELS).credits, LABELS, GateSettings()
    )
    compared = time.perf_counter() - started
    print(json.dumps({"alone": alone, "compared": compared, "scores": split.scores.overall}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
