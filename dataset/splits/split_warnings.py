"""Warnings about a finished split: a score that will not hold for new scenes, and shares that are far off."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.label_map import LabelMap
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.classes import listed_names
from shardline.dataset.splits.batch import FEWEST_FRAMES
from shardline.dataset.splits.scenes import Scenes

_CLASSES_NAMED = 5
_SHARED_SHARE = 1 / 3  # of a class's held-out images. A few repeated photos flatter a score very little
_FEWEST_SHARED = 3
_FEW_SCENES = 4.5  # with fewer than five, no whole scene is a fifth of the class
_FAR_OFF_FACTOR = 1.5
_FAR_OFF_IMAGES = 5

_WHAT_TO_COLLECT = "Collect at least 10 separate scenes of each class: other objects or people, places and light"


def warn_of_scenes(examples: list[Example], scenes: Scenes, labels: LabelMap, findings: Findings) -> None:
    """Give one finding for the classes whose held-out images share scenes with train, or that have few scenes."""
    shared = _shared_with_train(examples, scenes)
    few = _classes_of_few_scenes(examples, scenes)
    causes = []
    if shared:
        held_out = [image for image, example in enumerate(examples) if _is_held_out(example)]
        images = counted(len(held_out), "held-out image")
        count = len(set().union(*shared.values()))
        causes.append(f"in {_classes(shared, labels)}, {count:,} of the {images} show a scene that is also in train")
    if few:
        subject = "those classes" if few == shared.keys() else _classes(few, labels)
        causes.append(f"most images of {subject} come from fewer than 5 scenes a class")
    if not causes:
        return
    fix = _WHAT_TO_COLLECT
    if not few:
        fix = "Hold out whole scenes, as Shardline does for data without a split of its own under a new --name, "
        fix += "or collect held-out images of other objects or people, places and light"
    findings.warn("similar_scenes", "", f"The score will not hold for new scenes: {', and '.join(causes)}. {fix}.")


def _is_held_out(example: Example) -> bool:
    return example.split not in ("train", "")


def _shared_with_train(examples: list[Example], scenes: Scenes) -> dict[int, list[int]]:
    """For each class where that matters, its held-out images whose scene is also in train."""
    trained = {scene for scene, example in zip(scenes.numbers, examples, strict=True) if example.split == "train"}
    held_out: Counter[int] = Counter()
    shared = defaultdict(list)
    for image, example in enumerate(examples):
        if _is_held_out(example):
            for class_id in set(example.class_ids):
                held_out[class_id] += 1
                if scenes.numbers[image] in trained:
                    shared[class_id].append(image)

    def matters(class_id: int) -> bool:
        return len(shared[class_id]) >= max(_FEWEST_SHARED, _SHARED_SHARE * held_out[class_id])

    return {class_id: images for class_id, images in shared.items() if matters(class_id)}


def _classes_of_few_scenes(examples: list[Example], scenes: Scenes) -> set[int]:
    """Someone who names the groups knows how many there are, so only a class in a single group is news."""
    scene_sizes: dict[int, Counter[int]] = defaultdict(Counter)
    for scene, example in zip(scenes.numbers, examples, strict=True):
        if example.split:
            for class_id in set(example.class_ids):
                scene_sizes[class_id][scene] += 1

    def are_few(sizes: Counter[int]) -> bool:
        if scenes.groups:
            return len(sizes) == 1 and sizes.total() >= FEWEST_FRAMES
        frames = sum(size for size in sizes.values() if size >= FEWEST_FRAMES)
        # Kish's effective number: a few single images beside a long video add next to nothing.
        effective = sizes.total() ** 2 / sum(size**2 for size in sizes.values())
        return effective < _FEW_SCENES and frames > sizes.total() / 2

    return {class_id for class_id, sizes in scene_sizes.items() if are_few(sizes)}


def _classes(class_ids: Iterable[int], labels: LabelMap) -> str:
    names = [labels[class_id] for class_id in sorted(class_ids)]
    if len(names) <= _CLASSES_NAMED:
        return listed_names(names, _CLASSES_NAMED)
    return f"{counted(len(names), 'class')} ({listed_names(names, _CLASSES_NAMED)})"


def warn_of_shares(dataset: Dataset, settings: DataSettings, findings: Findings) -> None:
    """Warn where a split that Shardline made is far from its share, or where the shares were not used."""
    if not dataset.split_made_here:
        if settings.held_out_shares != DataSettings().held_out_shares:
            message = "data.eval_share and data.test_share are not used, since the data has a split of its own"
            findings.warn("unused_shares", "", message)
        return
    units = "Groups" if settings.group_by else "Scenes"
    reason = f"{units} stay whole, and a name's earlier images stay on their side. "
    reason += f"Add more {units.lower()} of similar size, or start afresh with a new --name."
    checked = [example for example in dataset.examples if not example.unchecked]
    totals = _images_by_class(checked)
    for split, share in settings.held_out_shares.items():
        examples = dataset.split(split)
        counts = _images_by_class(examples)
        uneven = [class_id for class_id in sorted(totals) if _is_far_off(counts[class_id], share * totals[class_id])]
        if _is_far_off(len(examples), share * len(checked)):
            held = f"{len(examples):,} of the {len(checked):,} images"
            held += f" ({len(examples) / len(checked):.0%})"
        elif uneven:
            held = f"{counts[uneven[0]]:,} of the {totals[uneven[0]]:,} images of {quoted(dataset.labels[uneven[0]])}"
        else:
            continue
        message = f"The {split} split has {held}, where data.{split}_share asks for {100 * share:g}%. "
        if len(uneven) > 1:
            message += f"It is far off in {_classes(uneven, dataset.labels)}. "
        findings.warn("uneven_split", "", message + reason)


def _images_by_class(examples: Iterable[Example]) -> Counter[int]:
    return Counter(class_id for example in examples for class_id in set(example.class_ids))


def _is_far_off(count: int, wanted: float) -> bool:
    is_in_proportion = wanted / _FAR_OFF_FACTOR <= count <= wanted * _FAR_OFF_FACTOR
    return not is_in_proportion and abs(count - wanted) >= _FAR_OFF_IMAGES
