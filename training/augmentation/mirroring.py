"""Whether mirroring turns one class into another, as it does with arrows, b and d, or the left and right lung.

Cheap descriptors of some training objects, and of their mirror images, decide. They need no weights and no TensorFlow,
so the answer follows from the records alone.
"""

import io
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, permutations
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from shardline.core.data.dataset import TaskName
from shardline.core.data.instances import Instances
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.core.text.display import quoted
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.inputs.objects import labelled_images

MOST_RECORDS = 50_000  # are looked through for the rarer classes
OBJECTS = 600  # in all, shared equally among the classes
LEAST_SHARE = 30  # of a class, however many there are
LEAST_OBJECTS = 8  # for a class to be judged

SIDE = 64
MARGIN = 0.1  # around a box, as a share of its side
DIRECTIONS = 8
CELLS = 16  # along a side
GRID = 4
STEPS = [(down * far, across * far) for far in (1, 3) for down, across in ((0, 1), (1, 1), (1, 0), (1, -1))]  # cells

MOST_KEPT = 0.42  # the part of two classes' difference that mirroring keeps, over the part that it reverses
DOUBT = 3  # standard errors, which count as kept
LEAST_ON_ONE_SIDE = 0.8  # of a class's boxes
TOLD_APART = 0.9  # the accuracy at which looks are enough, so that place does not matter
TINY = 1e-9
CLASSES_NAMED = 8

Views = np.ndarray  # [object, plain or mirrored, feature]


class MirroredClasses(NamedTuple):
    """The ids of the classes that mirroring changes."""

    by_look: frozenset[int] = frozenset()
    by_place: frozenset[int] = frozenset()


def with_flip_decided(settings: Settings, records: Records, root: Root, progress: Progress) -> Settings:
    if settings.augment.flip is not None:
        return settings
    by_look, by_place = mirrored_classes(records, root)
    names = [quoted(records.labels[class_id]) for class_id in sorted(by_look | by_place)]
    if names:
        more = f" and {len(names) - CLASSES_NAMED} more" if len(names) > CLASSES_NAMED else ""
        reason = f"left and right tell {', '.join(names[:CLASSES_NAMED])}{more} apart"
        progress.note(f"not mirroring the images: {reason} (augment.flip overrides this)")
    return settings.model_copy(update={"augment": settings.augment.model_copy(update={"flip": not names})})


def mirrored_classes(records: Records, root: Root) -> MirroredClasses:
    if len(records.labels) < 2:
        return MirroredClasses()
    return _judge(tuple(records.shards(root, "train")), records.task, len(records.labels))


@lru_cache(maxsize=4)  # each trial of a sweep asks
def _judge(shards: tuple[str, ...], task: TaskName, class_count: int) -> MirroredClasses:
    ids, cues = _describe_sample(labelled_images(shards, task), class_count)
    if len(ids) < 2:
        return MirroredClasses()
    layouts, shapes, *places = cues
    shapes = _whitened(shapes)
    looks = [np.dstack(parts) for parts in zip(_whitened(layouts), shapes, strict=True)]
    by_look = _reversed_pairs(looks) + _reversed_pairs(shapes)  # shapes alone, for objects that are all off centre
    by_place = [
        (one, other)
        for place in places
        for one, other in _reversed_pairs(place)
        if _side(place[one]) * _side(place[other]) < 0 and not _are_told_apart(looks[one], looks[other])
    ]
    return MirroredClasses(*(frozenset(ids[n] for pair in pairs for n in pair) for pairs in (by_look, by_place)))


def _describe_sample(
    images: Iterable[tuple[bytes, Instances]], class_count: int
) -> tuple[list[int], list[list[Views]]]:
    """The classes that have enough objects, and for each cue the descriptors of each of them."""
    wanted = max(OBJECTS // class_count, LEAST_SHARE)
    described: dict[int, list[list[np.ndarray]]] = defaultdict(list)
    missing = wanted * class_count
    rng = np.random.default_rng(0)
    for encoded, labelled in islice(images, MOST_RECORDS):
        # One of each class, since those of one image are alike. Not the first, since people label from left to right.
        chosen = {int(labelled.classes[number]): number for number in rng.permutation(len(labelled.classes))}
        chosen = {class_id: number for class_id, number in chosen.items() if len(described[class_id]) < wanted}
        if chosen:
            image = Image.open(io.BytesIO(encoded)).convert("RGB")
            for class_id, number in chosen.items():
                described[class_id].append(_describe(image, labelled.boxes, number))
        missing -= len(chosen)
        if not missing:
            break
    ids = [class_id for class_id in sorted(described) if len(described[class_id]) >= LEAST_OBJECTS]
    by_class = [[np.array(cue, np.float32) for cue in zip(*described[class_id], strict=True)] for class_id in ids]
    return ids, [list(cue) for cue in zip(*by_class, strict=True)]


def _describe(image: Image.Image, boxes: np.ndarray | None, number: int) -> list[np.ndarray]:
    """Each cue of one object, as [plain or mirrored, feature]: its layout, its shape, and for a box its places."""
    region = None
    places = []
    if boxes is not None:
        low, high = np.split(boxes[number], 2)
        margin = MARGIN * (high - low)
        top, left, bottom, right = np.clip([*(low - margin), *(high + margin)], 0, 1).tolist()
        region = (left * image.width, top * image.height, right * image.width, bottom * image.height)
        places = [np.array([[across], [-across]]) for across in _places(boxes, number)]
    pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, region), np.float32)
    looks = zip(_look(pixels), _look(cv2.flip(pixels, 1)), strict=True)
    return [*map(np.array, looks), *places]


def _places(boxes: np.ndarray, number: int) -> list[float]:
    """How far a box is to the right: of the image's middle, of the middle of all boxes, and of the nearest box."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    offsets = centres[number] - centres
    nearest = np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")[:2][-1]
    return [centres[number, 1] - 0.5, offsets[:, 1].mean(), offsets[nearest, 1]]


def _look(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The layout says which edges and colours are where. The shape says which edges lie beside which, wherever."""
    across, down = (cv2.Sobel(pixels, -1, dx, 1 - dx) for dx in (1, 0))
    # Squaring a gradient doubles its angle, so that light on dark counts as dark on light does.
    add_colours = np.ones((1, 3), np.float32)
    strength, angle = cv2.cartToPolar(
        cv2.transform(across * across - down * down, add_colours), cv2.transform(2 * across * down, add_colours)
    )
    position = angle * (DIRECTIONS / (2 * np.pi))
    below = position.astype(int)
    past = position - below
    cell = np.arange(SIDE) * CELLS // SIDE
    first_bin = (cell[:, None] * CELLS + cell) * DIRECTIONS
    histograms = sum(
        np.bincount((first_bin + direction % DIRECTIONS).ravel(), (strength * share).ravel(), CELLS**2 * DIRECTIONS)
        for direction, share in ((below, 1 - past), (below + 1, past))
    )
    edges = np.sqrt(histograms).reshape(CELLS, CELLS, DIRECTIONS).astype(np.float32)

    directions, colours = (cv2.resize(maps, (GRID, GRID), interpolation=cv2.INTER_AREA) for maps in (edges, pixels))
    layout = np.concatenate([_unit(directions), colours.ravel() / 255 / GRID])
    rows = edges.reshape(-1, DIRECTIONS).T
    far = max(map(max, STEPS))
    padded = cv2.copyMakeBorder(edges, far, far, far, far, cv2.BORDER_CONSTANT)
    pairs = [rows @ padded[far + y :, far + x :][:CELLS, :CELLS].reshape(-1, DIRECTIONS) for y, x in STEPS]
    return layout, _unit(np.sqrt(pairs))


def _unit(values: np.ndarray) -> np.ndarray:
    return values.ravel() / (np.linalg.norm(values) + TINY)


def _whitened(classes: list[Views]) -> list[Views]:
    """With a total variance of 1, and spread more evenly, so that lighting and pose do not drown the details."""
    covariance = np.cov(np.concatenate(classes).reshape(-1, classes[0].shape[-1]), rowvar=False, dtype=np.float32)
    variances, axes = np.linalg.eigh(covariance)
    divisors = variances + variances.mean() + TINY
    whitening = axes / np.sqrt(divisors * np.sum(variances / divisors) + TINY)
    return [np.tensordot(views, whitening, 1) for views in classes]


def _reversed_pairs(classes: list[Views]) -> list[list[int]]:
    """The pairs of classes whose difference mirroring reverses.

    A descriptor has an even part, which mirroring keeps, and an odd part, whose sign it changes. Ordinary classes
    differ at least as much in the even part as in the odd one.
    """
    kept, _ = _squared_distances([views.mean(axis=1) for views in classes])
    turned, error = _squared_distances([(views[:, 0] - views[:, 1]) / 2 for views in classes])
    return list(np.argwhere(np.triu(kept.clip(min=0) + DOUBT * error + TINY < MOST_KEPT * turned, 1)).tolist())


def _squared_distances(classes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Between all classes' means, less what chance adds; and their standard errors."""
    means = np.array([rows.mean(axis=0) for rows in classes])
    chance = np.array([_variance_of_mean(rows).sum() for rows in classes])
    own = np.square(means).sum(axis=1) - chance
    variances = []
    for number, rows in enumerate(classes):
        along_means = rows @ means.T
        variances.append(_variance_of_mean(along_means - along_means[:, [number]]))
    return own[:, None] + own - 2 * means @ means.T, np.sqrt(np.add(variances, np.transpose(variances)))


def _variance_of_mean(rows: np.ndarray) -> np.ndarray:
    return rows.var(axis=0, ddof=1) / len(rows)


def _side(places: Views) -> int:
    """1 for a class that keeps to the right, -1 for the left, or else 0."""
    right, left = np.mean(places[..., 0] > 0, axis=0) >= LEAST_ON_ONE_SIDE
    return int(right) - int(left)


def _are_told_apart(one: Views, other: Views) -> bool:
    """Whether nearly every object is nearer to the mean of the rest of its class, whichever way they face."""
    right = []
    for own, others in permutations([one.mean(axis=1), other.mean(axis=1)]):
        to_own = np.linalg.norm(own - own.mean(axis=0), axis=1) * len(own) / (len(own) - 1)
        right.append(np.mean(to_own < np.linalg.norm(own - others.mean(axis=0), axis=1)))
    return bool(np.mean(right) >= TOLD_APART)
