"""One self-contained page of thumbnails with their boxes, to see at a glance that the data was read as meant."""

import base64
from collections import defaultdict
from importlib import resources

import jinja2

from shardline.core.data.dataset import SPLITS, Dataset, Example, group_findings
from shardline.core.data.sources import read_source
from shardline.core.parallel.beam import in_threads
from shardline.core.text.strings import printable
from shardline.vision.images import decode_upright, encode_jpeg

MOST_PICTURES = 300
_SIDE = 320


def contact_sheet(dataset: Dataset, title: str) -> str:
    notes = defaultdict(list)
    for finding in dataset.findings:
        notes[finding.file].append(finding)
    shown = _sample(dataset, noted=set(notes))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    template = environment.from_string(resources.files(__package__).joinpath("contact_sheet.html").read_text("utf-8"))
    return template.render(
        title=title,
        summary=dataset.summary(),
        labels=dataset.labels,
        hues={class_id: round(position * 137.5 + 50) % 360 for position, class_id in enumerate(dataset.labels)},
        counts=dataset.class_counts(),
        groups=group_findings(dataset.findings),
        notes=notes,
        pictures=list(zip(shown, in_threads(_thumbnail, shown), strict=True)),
    )


def _sample(dataset: Dataset, noted: set[str]) -> list[Example]:
    """Pictures with findings take up to half of the page. Every class of every split takes turns for the rest."""
    mixed = sorted(dataset.examples, key=lambda example: example.md5)
    chosen = {example.name: example for example in [e for e in mixed if e.name in noted][: MOST_PICTURES // 2]}
    seen: dict[tuple[str, int], int] = defaultdict(int)
    turns = {}
    for example in mixed:
        kinds = {(example.split, class_id) for class_id in example.class_ids} or {(example.split, -1)}
        turns[example.name] = min(seen[kind] for kind in kinds)
        for kind in kinds:
            seen[kind] += 1
    rest = sorted((example for example in mixed if example.name not in chosen), key=lambda e: turns[e.name])
    shown = [*chosen.values(), *rest[: MOST_PICTURES - len(chosen)]]
    return sorted(shown, key=lambda example: (SPLITS.index(example.split), example.name not in noted, example.name))


def _thumbnail(example: Example) -> str:
    image = decode_upright(read_source(example.source), at_least=(_SIDE // 2, _SIDE // 2))
    image.thumbnail((_SIDE, _SIDE))
    return base64.b64encode(encode_jpeg(image, quality=75)).decode()
