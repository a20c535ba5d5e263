"""One self-contained page of thumbnails with their boxes, to see at a glance that the data was read as meant."""

import base64
from collections import Counter, defaultdict
from importlib import resources

import jinja2

from shardline.core.data.dataset import SPLITS, Dataset, Example, group_findings
from shardline.core.data.sources import read_source
from shardline.core.parallel.beam import in_threads
from shardline.core.text.display import printable
from shardline.vision.images import decode_upright, encode_jpeg

MOST_IMAGES = 300
_SIDE = 320
_GOLDEN_ANGLE = 137.5  # hues this far apart stay distinct for many classes
_NO_CLASS = -1


def contact_sheet(dataset: Dataset, title: str) -> str:
    notes = defaultdict(list)
    for finding in dataset.findings:
        notes[finding.file].append(finding)
    shown = _sample(dataset, noted=set(notes))
    hues = {class_id: round(position * _GOLDEN_ANGLE + 50) % 360 for position, class_id in enumerate(dataset.labels)}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    template = environment.from_string(resources.files(__package__).joinpath("contact_sheet.html").read_text("utf-8"))
    return template.render(
        title=title,
        summary=dataset.summary(),
        labels=dataset.labels,
        hues=hues,
        counts=dataset.class_counts(),
        groups=group_findings(dataset.findings),
        notes=notes,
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


def _thumbnail(example: Example) -> str:
    image = decode_upright(read_source(example.source), (_SIDE // 2, _SIDE // 2), example.white_level)
    image.thumbnail((_SIDE, _SIDE))
    return base64.b64encode(encode_jpeg(image, quality=75)).decode()
