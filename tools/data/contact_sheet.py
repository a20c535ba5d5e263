"""One self-contained page of thumbnails with their boxes, to see at a glance that the data was read as meant."""

import base64
from collections import Counter, defaultdict
from typing import NamedTuple

from rich.cells import cell_len

from shardline.core.data.dataset import SPLITS, Dataset, Example, group_findings
from shardline.core.data.instances import SWAP_AXES
from shardline.core.data.label_map import LabelMap
from shardline.core.data.originals import read_verified
from shardline.core.images import decode_upright, encode_jpeg
from shardline.core.parallel.overlap import in_threads
from shardline.evaluation.report.rendering import render
from shardline.inference.tags import Rectangle, TagLayout

MOST_IMAGES = 300
_SIDE = 320
_GOLDEN_ANGLE = 137.5  # hues this far apart stay distinct for many classes
_NO_CLASS = -1

# A tag's measures, in hundredths of its image's width, so that its place holds at any size of the page.
_TAG_HEIGHT = 5
_LETTER_WIDTH = 2.4  # of the page's monospace font
_MOST_TAGS = 40  # on one image


class _Tag(NamedTuple):
    class_id: int
    spot: Rectangle


def contact_sheet(dataset: Dataset, title: str) -> str:
    notes = defaultdict(list)
    for finding in dataset.findings:
        notes[finding.file].append(finding)
    shown = _sample(dataset, noted=set(notes))
    hues = {class_id: round(position * _GOLDEN_ANGLE + 50) % 360 for position, class_id in enumerate(dataset.labels)}
    return render(
        "contact_sheet.html",
        title=title,
        summary=dataset.summary(),
        labels=dataset.labels,
        hues=hues,
        counts=dataset.class_counts(),
        groups=group_findings(dataset.findings),
        notes=notes,
        tags={example.name: _tags(example, dataset.labels) for example in shown},
        thumbnails=list(zip(shown, in_threads(_thumbnail, shown), strict=True)),
    )


def _sample(dataset: Dataset, noted: set[str]) -> list[Example]:
    """Images with findings take up to half of the page. Every class of every split takes turns for the rest."""
    shuffled = sorted(dataset.examples, key=lambda example: example.md5)
    with_findings = [example for example in shuffled if example.name in noted][: MOST_IMAGES // 2]
    taken = {example.name for example in with_findings}
    turns = _turns(shuffled)
    others = [example for example in shuffled if example.name not in taken]
    others.sort(key=lambda example: turns[example.name])
    shown = (with_findings + others)[:MOST_IMAGES]
    return sorted(shown, key=lambda example: (SPLITS.index(example.split), example.name not in noted, example.name))


def _turns(examples: list[Example]) -> dict[str, int]:
    """For each example, how many before it in its split show the least seen of its classes."""
    seen: Counter[tuple[str, int]] = Counter()
    turns = {}
    for example in examples:
        kinds = {(example.split, class_id) for class_id in example.class_ids or [_NO_CLASS]}
        turns[example.name] = min(seen[kind] for kind in kinds)
        seen.update(kinds)
    return turns


def _tags(example: Example, labels: LabelMap) -> list[_Tag]:
    """The tags for which there is room."""
    width = 100
    height = width * example.height / example.width
    objects = example.instances.objects
    boxes = list(map(Rectangle._make, (objects.corners[:, SWAP_AXES] * (width, height, width, height)).tolist()))
    layout = TagLayout(width, height, boxes)
    tags = []
    for class_id, box in zip(objects.classes[:_MOST_TAGS].tolist(), boxes, strict=False):
        letters = cell_len(labels[class_id]) + 1  # one for the margins
        if spot := layout.place(box, letters * _LETTER_WIDTH, _TAG_HEIGHT):
            tags.append(_Tag(class_id, spot))
    return tags


def _thumbnail(example: Example) -> str:
    image = decode_upright(read_verified(example), (_SIDE // 2, _SIDE // 2), example.white_level)
    image.thumbnail((_SIDE, _SIDE))
    return base64.b64encode(encode_jpeg(image, quality=75)).decode()
