"""The images that pre-labelling passed over. It writes no labels where it finds nothing, so reading skips them."""

import posixpath

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.sources import Source
from shardline.core.progress import Progress
from shardline.dataset.checks.inspection import inspect_images


def passed_over(dataset: Dataset, cache: str, progress: Progress) -> list[Example]:
    """The readable images without labels that lie beside unchecked pre-labels, as guesses of nothing."""
    guessed = {posixpath.dirname(example.name): example.source for example in dataset.examples if example.unchecked}
    sources = {}
    for finding in dataset.findings:
        folder, file = posixpath.split(finding.file)
        if finding.kind == "unlabelled" and (beside := guessed.get(folder)):
            path = posixpath.join(posixpath.dirname(beside.member or beside.location), file)
            sources[finding.file] = Source(beside.location, member=path) if beside.member else Source(path)
    if not sources:
        return []
    examples = []
    inspected = inspect_images(list(sources.values()), progress, cache, md5s={})
    for (name, source), facts in zip(sources.items(), inspected, strict=True):
        if not facts.fault:
            white_level = facts.white_level and (dataset.white_level or facts.white_level)
            example = Example(name, source, facts.md5, facts.height, facts.width, "train", white_level=white_level)
            examples.append(example._replace(unchecked=True))
    return examples
