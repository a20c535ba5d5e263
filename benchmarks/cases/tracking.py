"""How well objects are followed and counted, in generated videos of real blood cells that hide each other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.data import WORK, voc_folder
from benchmarks.measure import shardline
from benchmarks.registry import Result, case
from benchmarks.runs import empty_root
from benchmarks.shared_split import read
from shardline import load
from shardline.core.data.instances import SWAP_AXES
from shardline.core.data.sources import read_source
from shardline.core.images import decode_upright
from shardline.dataset.formats.voc import labelimg_xml
from shardline.inference.video.writing import write_video

SIZE = np.array([640, 480])
LINE = (320, 0, 320, 480)
RATE = 15
FRAMES = 90
OBJECTS = 8
LAYOUTS = ("two-way", "junction", "overtaking", "curves")
SEEDS = (21, 22, 23)  # the tracker was not tuned on these
LEAST_VISIBLE = 0.5  # an object that shows less of itself is neither a hit nor a miss
LEAST_LABELLED = 0.25
GRAZING = 0.25  # of an object's width: its centre gets no further past the line
STILLS = 200
LEAST_IDF1 = 0.9


class Sprite(NamedTuple):
    label: str
    image: Image.Image  # RGBA


class Truth(NamedTuple):
    """A row for each object, in one frame."""

    boxes: np.ndarray  # xmin, ymin, xmax and ymax, hidden parts included
    visible: np.ndarray  # the share of each that is in the frame and not covered


def paths(layout: str, rng: np.random.Generator) -> np.ndarray:
    """Each object's centre in each frame. They travel in pairs, which meet somewhere in the middle."""
    seconds = np.arange(FRAMES)[:, None] / RATE
    centres = []
    for meeting in np.linspace(1.2, FRAMES / RATE - 1.2, OBJECTS // 2):
        place = SIZE * rng.uniform(0.25, 0.75, 2)
        heading = rng.choice([0, np.pi]) + rng.uniform(-0.3, 0.3)
        turn = {"two-way": np.pi, "overtaking": 0}.get(layout, rng.uniform(1, 2))
        speeds = rng.uniform([90, 280], [130, 340]) if layout == "overtaking" else rng.uniform(130, 260, 2)
        for angle, speed in zip((heading, heading + turn), speeds, strict=True):
            forward, sideways = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            since = seconds - meeting
            sway = 40 * np.sin(rng.uniform(1.5, 2.5) * since) if layout == "curves" else 0
            centres.append(place + speed * since * forward + (rng.uniform(-30, 30) + sway) * sideways)
    return np.stack(centres, axis=1)


def play(sprites: Sequence[Sprite], centres: np.ndarray, background: Image.Image) -> Iterator[tuple[np.ndarray, Truth]]:
    """The frames. A sprite covers those before it."""
    sizes = np.array([sprite.image.size for sprite in sprites])
    shapes = [sprite.image.getchannel("A").point(lambda alpha: 255 * (alpha > 127)) for sprite in sprites]
    areas = [np.count_nonzero(np.asarray(shape)) for shape in shapes]
    for corners in np.round(centres - sizes / 2).astype(int):
        frame = background.copy()
        on_top = Image.new("L", frame.size)
        for index, corner in enumerate(map(tuple, corners.tolist())):
            frame.paste(sprites[index].image, corner, sprites[index].image)
            on_top.paste(index + 1, corner, shapes[index])
        visible = np.divide(on_top.histogram()[1 : len(sprites) + 1], areas)
        yield np.asarray(frame), Truth(np.hstack([corners, corners + sizes]).clip(0, np.tile(SIZE, 2)), visible)


def idf1(truths: Sequence[Truth], tracks: Iterable[tuple[Any, np.ndarray]], least_visible: float) -> float:
    """`tracks` has the ids and boxes of each frame. The trackers package scores them as TrackEval does."""
    from trackers import IoU
    from trackers.eval.identity import compute_identity_metrics

    frames = []
    for truth, (ids, boxes) in zip(truths, tracks, strict=True):
        ious = IoU().compute(truth.boxes.astype(float), boxes)
        scored = truth.visible > least_visible
        kept = scored[ious.argmax(axis=0)] | (ious.max(axis=0) < 0.5)
        frames.append((np.flatnonzero(scored), ids[kept], ious[scored][:, kept]))
    return float(compute_identity_metrics(*map(list, zip(*frames, strict=True)))["IDF1"])


def wrong_crossings(found: Mapping[str, Mapping[str, int]], labels: Sequence[str], truths: Sequence[Truth]) -> int:
    """How many are missing or too many. One that only grazes LINE may be counted or not."""
    counted = Counter({(way, label): count for way, counts in found.items() for label, count in counts.items()})
    return (_crossings(labels, truths, GRAZING) - counted).total() + (counted - _crossings(labels, truths, 0)).total()


def _crossings(labels: Sequence[str], truths: Sequence[Truth], clearance: float) -> Counter[tuple[str, str]]:
    crossings: Counter[tuple[str, str]] = Counter()
    for index, label in enumerate(labels):
        edges = np.array([truth.boxes[index, ::2] for truth in truths if truth.visible[index] > LEAST_VISIBLE])
        offsets = edges.mean(axis=1) - LINE[0]
        are_right = offsets[np.abs(offsets) >= clearance * (edges[:, 1] - edges[:, 0])] > 0
        crossings.update(("right" if now else "left", label) for before, now in pairwise(are_right) if before != now)
    return crossings


def cells(split: str) -> tuple[dict[str, list[Sprite]], Image.Image]:
    """The whole cells of one of BCCD's splits that touch no other, by class, and a background of plasma."""
    data = read(voc_folder())
    sprites: dict[str, list[Sprite]] = {}
    for example in data.split(split):
        photo = decode_upright(read_source(example.source))
        boxes = (example.instances.corners[:, SWAP_AXES] * np.tile(photo.size, 2)).round()
        touching = ((boxes[:, None, :2] < boxes[:, 2:]) & (boxes[:, None, 2:] > boxes[:, :2])).all(axis=2).sum(axis=1)
        is_whole = (boxes[:, :2] > 4).all(axis=1) & (boxes[:, 2:] < np.subtract(photo.size, 4)).all(axis=1)
        for box in example.instances[is_whole & (touching == 1)].rows():
            cell = photo.crop(np.multiply(box.xyxy, np.tile(photo.size, 2)).round().tolist())
            outline = Image.new("L", cell.size)
            ImageDraw.Draw(outline).ellipse((1, 1, cell.width - 2, cell.height - 2), 255)
            cell.putalpha(outline.filter(ImageFilter.GaussianBlur(1)))
            sprites.setdefault(data.labels[box.label], []).append(Sprite(data.labels[box.label], cell))
    plasma = np.percentile(np.asarray(photo), 85, axis=(0, 1)).astype(int)
    return sprites, Image.new("RGB", tuple(SIZE.tolist()), tuple(plasma.tolist()))


def _choose(sprites: dict[str, list[Sprite]], rng: np.random.Generator) -> list[Sprite]:
    return [sprites[label][rng.integers(len(sprites[label]))] for label in rng.choice(sorted(sprites), OBJECTS)]


def write_stills(folder: Path, sprites: dict[str, list[Sprite]], background: Image.Image) -> Path:
    """Training images with the objects anywhere, as a user would take them from the camera."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for _ in range(STILLS):
        chosen = _choose(sprites, rng)
        [(pixels, truth)] = play(chosen, SIZE * rng.random((1, OBJECTS, 2)), background)
        boxes = (truth.boxes / np.tile(SIZE, 2))[:, SWAP_AXES].tolist()
        objects = [(chosen[row].label, boxes[row]) for row in np.flatnonzero(truth.visible > LEAST_LABELLED)]
        file = folder / f"{rng.bytes(8).hex()}.jpg"
        Image.fromarray(pixels).save(file, quality=90)
        file.with_suffix(".xml").write_bytes(labelimg_xml(file.name, pixels.shape[:2], objects))
    return folder


def write_clip(
    file: Path, layout: str, seed: int, sprites: dict[str, list[Sprite]], background: Image.Image
) -> tuple[list[str], Sequence[Truth]]:
    rng = np.random.default_rng([seed, LAYOUTS.index(layout)])
    while True:  # until every object shows itself for a second in all, as one that is to be counted has to
        chosen = _choose(sprites, rng)
        frames, truths = zip(*play(chosen, paths(layout, rng), background), strict=True)
        if np.sum([truth.visible > LEAST_VISIBLE for truth in truths], axis=0).min() >= RATE:
            break
    with write_video(str(file), Fraction(RATE)) as video:
        for index, pixels in enumerate(frames):
            video.write(pixels, index / RATE)
    return [sprite.label for sprite in chosen], truths


@case(target=1)
def tracking() -> Result:
    """The default model, trained on stills of other cells than the videos'. The result is the worst video's IDF1."""
    stills = write_stills(WORK / "tracking/stills", *cells("train"))
    model = load(shardline("run", stills, "--root", empty_root("tracking"), model__image_size=384).output["model"])
    scenery = cells("test")
    scores = {}
    miscounts = []
    for layout in LAYOUTS:
        for seed in SEEDS:
            clip = WORK / f"tracking/{layout}-{seed}.mp4"
            labels, truths = write_clip(clip, layout, seed, *scenery)
            tracks = []
            for found in model.stream(clip, line=LINE):
                tracks.append((found.track_ids, found.boxes))
            scores[clip.stem] = idf1(truths, tracks, LEAST_VISIBLE)
            if found.totals != Counter(labels) or wrong_crossings(found.crossings or {}, labels, truths):
                miscounts.append(f"{clip.stem}: {found.totals} for {Counter(labels)}, crossing {found.crossings}")
    return Result(min(scores.values()), LEAST_IDF1, "score", scores, miss="; ".join(miscounts))
