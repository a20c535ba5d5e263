"""How many of an audit's top suspects are labels that were spoiled on purpose.

    python -m benchmarks.audit [--seed N] [--work FOLDER] [SET ...]

It spoils 5% of the labels in a copy of each set, and counts them among as many top suspects.
"""

import argparse
import random
import resource
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.data import SOURCE
from benchmarks.measure import shardline
from shardline.core.data.dataset import Dataset
from shardline.core.data.instances import Box
from shardline.core.data.sources import read_source
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.formats.voc import labelimg_xml
from shardline.dataset.reading import read_dataset

AIMS = {"trashnet": 0.8, "cones_yolo": 0.6, "raccoon": 0.6}
SPOILED_SHARE = 0.05
SAME_BOX_IOU = 0.5


@dataclass(frozen=True)
class Fault:
    file: str
    kind: str
    box: Box | None = None

    def is_named_by(self, suspect: dict[str, Any]) -> bool:
        """The file and the kind must be right, and for a box also its place."""
        if (suspect["file"], suspect["kind"]) != (self.file, self.kind):
            return False
        place = suspect.get("box") or suspect.get("suggested_box")
        return self.box is None or (place is not None and _iou(self.box, place) >= SAME_BOX_IOU)


def _iou(box: Box, corners: list[float]) -> float:
    ymin, xmin, ymax, xmax = corners
    height = max(min(box.ymax, ymax) - max(box.ymin, ymin), 0)
    width = max(min(box.xmax, xmax) - max(box.xmin, xmin), 0)
    areas = (box.ymax - box.ymin) * (box.xmax - box.xmin) + (ymax - ymin) * (xmax - xmin)
    return height * width / (areas - height * width)


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def spoil_classes(dataset: Dataset, copy: Path, rng: random.Random) -> list[Fault]:
    """Write class folders, with some images in another class's."""
    spoiled = set(rng.sample(dataset.examples, round(SPOILED_SHARE * len(dataset.examples))))
    faults = []
    for example in dataset.examples:
        [class_id] = example.instances.image_classes
        if example in spoiled:
            class_id = rng.choice([other for other in dataset.labels if other != class_id])
        file = f"{dataset.labels[class_id]}/{Path(example.name).name}"
        _write(copy / file, read_source(example.source))
        if example in spoiled:
            faults.append(Fault(file, "wrong_class"))
    return faults


def spoil_boxes(dataset: Dataset, copy: Path, rng: random.Random) -> list[Fault]:
    """Write the splits in Pascal VOC. Half of the spoiled boxes are removed, or all if there is no other class."""
    places = [(example.name, number) for example in dataset.examples for number in range(len(example.instances))]
    spoiled = rng.sample(places, round(SPOILED_SHARE * len(places)))
    removed = spoiled[::2] if len(dataset.labels) > 1 else spoiled
    faults = []
    for example in dataset.examples:
        file = Path(example.split, Path(example.name).name)
        objects = []
        for number, box in enumerate(example.instances.rows()):
            class_id = box.label
            if (example.name, number) in removed:
                faults.append(Fault(str(file), "missing_box", box))
                continue
            if (example.name, number) in spoiled:
                faults.append(Fault(str(file), "wrong_class", box))
                class_id = rng.choice([other for other in dataset.labels if other != class_id])
            objects.append((dataset.labels[class_id], box[:4]))
        _write(copy / file, read_source(example.source))
        _write(copy / file.with_suffix(".xml"), labelimg_xml(file.name, (example.height, example.width), objects))
    return faults


def spoiled_copy(name: str, seed: int, work: Path) -> tuple[Path, list[Fault]]:
    dataset = read_dataset(
        str(SOURCE / name), DataSettings(), progress=Progress(), cache=str(work / "root/cache/checks")
    )
    copy = work / f"{name}-{seed}"
    shutil.rmtree(copy, ignore_errors=True)
    spoil = spoil_boxes if dataset.task == "detection" else spoil_classes
    return copy, spoil(dataset, copy, random.Random(seed))


def count_found(faults: list[Fault], suspects: list[dict[str, Any]]) -> int:
    top = suspects[: len(faults)]
    return sum(any(fault.is_named_by(suspect) for suspect in top) for fault in faults)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(AIMS), metavar="SET", help="Folders in SHARDLINE_TEST_DATA.")
    parser.add_argument("--seed", type=int, default=1)
    default_work = Path(tempfile.gettempdir(), "shardline-audit-benchmark")
    parser.add_argument("--work", type=Path, default=default_work, help="For the copies, their pages and one root.")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    for name in arguments.sets:
        copy, faults = spoiled_copy(name, arguments.seed, work)
        before = _cpu_seconds_of_children()
        finished = shardline("audit", copy, "--root", work / "root", "--report", f"{copy}.html")
        found = count_found(faults, finished.output["suspects"])
        aim = f" (aim {AIMS[name]:.0%})" if name in AIMS else ""
        seconds = f"{finished.seconds:.0f} s, {_cpu_seconds_of_children() - before:.0f} CPU s"
        print(f"{name}: {found} of the top {len(faults)}, {found / len(faults):.0%}{aim}; {seconds}", flush=True)


if __name__ == "__main__":
    main()
