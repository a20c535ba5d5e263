"""Damage label files of every format at random. Reading them must give findings or an input error, and give it quickly.

python tests/fuzzing/fuzz_readers.py [--minutes 10] [--first-seed 0]
python tests/fuzzing/fuzz_readers.py --seed N --keep DIR      # repeats one trial and keeps its files
"""

import argparse
import itertools
import json
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "support/inputs"))

from exported_data import CLASS_EXPORTERS, EXPORTERS
from labelled_data import WRITERS, coco_document, put, read, samples, write_images, write_voc, write_yolo, zipped
from masked_data import MASK_EXPORTERS, TAG_EXPORTERS
from mutations import mutate

from shardline.core.errors import InputError

ITEMS = samples(4)
MOST_CPU_SECONDS = 5
ODD_NAMES = ["{stem}", "{stem}.json", "{stem}.txt", "{stem}.csv", "{stem}.xml", "train{suffix}", "val/{stem}{suffix}"]


def write_voc_with_extras(folder, items):
    write_voc(folder, items, "JPEGImages", "Annotations")
    turn = "<attributes><attribute><name>rotation</name><value>9</value></attribute></attributes>"
    turned = "<robndbox><cx>25</cx><cy>25</cy><w>30</w><h>10</h><angle>1.5</angle></robndbox>"
    for stem, extra in (("img0", turn), ("img1", turned)):
        file = folder / f"Annotations/{stem}.xml"
        put(file, '<?xml version="1.0" encoding="gbk"?>' + file.read_text().replace("</object>", extra + "</object>"))
    put(folder / "ImageSets/Main/train.txt", "img0\nimg1\n")
    put(folder / "ImageSets/Main/val.txt", "img2 1\nimg3 1\n")
    put(folder / "label_map.pbtxt", "item { id: 1 name: 'cat' }\nitem { id: 2 name: 'dog' }\n")


def write_coco_with_extras(folder, items):
    write_images(folder, items)
    extras = {"segmentation": [[4, 6, 30, 6, 20, 40]], "area": 9, "iscrowd": 0, "attributes": {"rotation": 0}}
    for name, part in (("train", items[:2]), ("img2", items[2:3]), ("img3", items[3:])):
        document = coco_document(part)
        document["annotations"] = [entry | extras for entry in document["annotations"]]
        put(folder / f"{name}.json", json.dumps(document))


def write_yolo_with_extras(folder, items):
    write_yolo(folder, items)
    put(folder / "labels/img0.txt", "0 0.7 0.3 0.2 0.4 0.65 0.2 0.7 0.4\n" * 3 + "1 0.5 0.5 0.2 0.2 0.9\n")
    put(folder / "data.yaml", "train: a.txt\nval: [b.txt]\nnc: 2\nnames:\n  0: cat\n  1: dog\n")
    put(folder / "obj.data", "train = a.txt\nvalid = b.txt\n")
    put(folder / "a.txt", "images/img0.jpg\nimages/img1.jpg\n")
    put(folder / "b.txt", "images/img2.jpg\nimages/img3.jpg\n")
    put(folder / "notes.json", '{"categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]}')


def write_folders_with_extras(folder, items):
    write_images(folder / "1", items[0::2])
    write_images(folder / "2", items[1::2])
    put(folder / "cat_to_name.json", '{"1": "cat", "2": "dog"}')
    put(folder / "words.txt", "1\tcat\n2\tdog\n")
    put(folder / "splits.json", '{"train": ["img0", "img1"], "val": ["img2", "img3"]}')
    put(folder / "all.txt", "1/img0.jpg train\n2/img1.jpg train\n1/img2.jpg val\n2/img3.jpg val\n")


def write_mixture(folder, items):
    for start, name in enumerate(["voc", "coco", "yolo", "csv"]):
        WRITERS[name](folder, items[start : start + 2])


def write_zip(folder, items):
    write_voc(folder / "unpacked", items)
    zipped(folder / "unpacked", folder / "data.zip")
    shutil.rmtree(folder / "unpacked")


def sound_data_sets(scratch):
    """The files of each data set, by their relative paths."""
    extras = [write_voc_with_extras, write_coco_with_extras, write_yolo_with_extras, write_folders_with_extras]
    writers = [*WRITERS.values(), *EXPORTERS.values(), *CLASS_EXPORTERS.values(), *extras, write_mixture, write_zip]
    writers += [*MASK_EXPORTERS.values(), *TAG_EXPORTERS.values()]
    data_sets = []
    for number, write in enumerate(writers):
        folder = scratch / f"sound{number}"
        write(folder, ITEMS)
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        data_sets.append({str(path.relative_to(folder)): path.read_bytes() for path in paths})
    return data_sets


def write_damaged(rng, data_sets, folder):
    """Give the DATA to read: the folder, or one of its files."""
    files = dict(rng.choice(data_sets))
    if rng.random() < 0.05:
        files |= rng.choice(data_sets)
    labels = [name for name in files if not name.endswith(".jpg")]
    name = rng.choice(labels)
    for _ in range(rng.choice([1, 1, 2, 4])):
        name = rng.choice([name, rng.choice(labels)])
        files[name] = mutate(rng, files[name])
    if rng.random() < 0.05:
        path = Path(name)
        renamed = rng.choice(ODD_NAMES).format(stem=path.stem, suffix=path.suffix)
        if not any(other.startswith(renamed + "/") for other in files):
            files[renamed] = files.pop(name)
            name = renamed
    for path, content in files.items():
        put(folder / path, content)
    return folder / name if name.endswith(".zip") or rng.random() < 0.15 else folder


class Hang(BaseException):
    """No Exception, so that no reader can take it for damage."""


@contextmanager
def limited_cpu_time():
    def interrupt(signal_number, frame):
        raise Hang

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def trial(seed, data_sets, folder, cache):
    """The outcome of a reading that went as it should. Anything else is raised."""
    rng = random.Random(seed)
    data = write_damaged(rng, data_sets, folder)
    with limited_cpu_time(), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            dataset = read(data, cache, usual_task=rng.choice([None, "segmentation", "multilabel"]), max_skipped=1)
        except InputError:
            return "refused"
    dataset.summary().model_dump_json()
    for box in (box for example in dataset.examples for box in example.boxes):
        assert 0 <= box.xmin < box.xmax <= 1, box
        assert 0 <= box.ymin < box.ymax <= 1, box
        assert not box.mask or box.mask.within(box[:4], (64, 64)).shape == (64, 64)
    assert all(name.strip() for name in dataset.labels.values()), dataset.labels
    return "read"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    seeds = itertools.count(options.first_seed) if options.seed is None else [options.seed]

    outcomes = Counter()
    reported = set()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        data_sets = sound_data_sets(scratch)
        read(scratch / "sound0", scratch / "cache")  # so that no trial pays for the imports
        end = time.monotonic() + 60 * options.minutes
        for seed in itertools.takewhile(lambda _: time.monotonic() < end, seeds):
            folder = options.keep / str(seed) if options.keep else scratch / "damaged"
            try:
                outcomes[trial(seed, data_sets, folder.absolute(), scratch / "cache")] += 1
            except (Exception, Hang) as error:
                outcomes["failed"] += 1
                frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "shardline" in frame.filename]
                place = "".join(traceback.format_list(frames[-2:]))
                if (type(error), place) not in reported:
                    reported.add((type(error), place))
                    print(f"seed {seed}: {ascii(error)[:200]}\n{place}", flush=True)
            shutil.rmtree(scratch / "damaged", ignore_errors=True)
    print(f"{outcomes.total():,} trials on {len(data_sets)} data sets: {dict(outcomes)}")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
