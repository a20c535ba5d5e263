"""The images of `data.unlabelled` that a student may learn from."""

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.looks import recognise
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import counted
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.checks.inspection import inspect_images
from shardline.dataset.checks.thumbnails import look_of_thumbnail
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.limits import MAX_IMAGE_BYTES
from shardline.dataset.splits.scene_search import find_scenes
from shardline.store.request import Request

SPLIT = "unlabelled"


def unlabelled_examples(request: Request, dataset: Dataset, progress: Progress) -> list[Example]:
    """Without those that the data has labels for, and those that show the scene of an eval or test image."""
    settings = request.settings.data
    if not settings.unlabelled:
        return []
    if request.settings.preset != "small":
        progress.note("warning: data.unlabelled is left out, since only --preset small learns from it")
        return []
    files = DataFiles(settings.unlabelled, DataSettings(encoding=settings.encoding), exclude=[request.root.location])
    if not files.images:
        raise bad_input(settings.unlabelled, "there are no images in it", "Correct data.unlabelled.")
    names = [name for name in sorted(files.images) if files.sizes[name] <= MAX_IMAGE_BYTES]

    # The held-out images go first. Without their labels, all images are compared with each other.
    held_out = [example for example in dataset.examples if example.split != "train"]
    listed = [(example.name, example.source) for example in held_out] + [(name, files.source(name)) for name in names]
    inspected = inspect_images([source for _, source in listed], progress, request.root.cache("checks"), files.md5s)
    examples = []
    thumbnails = []
    for position, ((name, source), facts) in enumerate(zip(listed, inspected, strict=True)):
        if position < len(held_out) and (facts.fault or facts.md5 != held_out[position].md5):
            raise bad_input(name, "the image changed after it was checked", "Run again once the data is at rest.")
        if not facts.fault:
            white_level = facts.white_level and (dataset.white_level or facts.white_level)
            example = Example(name, source, facts.md5, facts.height, facts.width, SPLIT, white_level=white_level)
            examples.append(example._replace(look=look_of_thumbnail(facts.thumbnail)))
            thumbnails.append(facts.thumbnail)
    scenes = find_scenes(examples, thumbnails, NearCopies(thumbnails), settings.group_by, Findings(), progress).numbers

    readable = examples[len(held_out) :]
    looks = [(example.md5, example.look) for example in readable]
    copies = recognise(looks, {example.md5: example.look for example in dataset.examples})
    new = [pair for pair in zip(readable, scenes[len(held_out) :], strict=True) if pair[0].md5 not in copies]
    held_out_scenes = set(scenes[: len(held_out)])
    kept = [example for example, scene in new if scene not in held_out_scenes]
    left_out = {
        "unreadable": len(files.images) - len(readable),
        "among the labelled ones": len(readable) - len(new),
        "from the scene of an eval or test image": len(new) - len(kept),
    }
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    progress.note(counted(len(kept), "unlabelled image") + (f"; left out: {reasons}" if reasons else ""))
    return kept
