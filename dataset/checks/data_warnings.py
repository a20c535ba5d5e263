"""Warnings about what spoils results without being a fault in any one file."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from shardline.core.data.dataset import Dataset, Example
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.classes import listed_names
from shardline.dataset.checks.duplicates import NearCopies

_BOX_TOLERANCE = 1.01  # pixels
_RARE_COUNT = 10
_RARE_SHARE = 0.01  # of the commonest class
_FEWEST_FRAMES = 10
# Each finds the video in a frame's file name, and is offered to the user as data.group_by.
FRAME_PATTERNS = (
    r"(?i)^(.+[_.-](?:mp4|avi|mov|mkv|webm))[_#-]",
    r"(?i)^(.+?)[_ .-]*frame[_ -]?\d+",
    r"(?i)^(.*(?:video|vid|clip|seq|cam)[_-]?\d+)[_-]\d+",
)
_BARE_FRAME = re.compile(r"(?i)frame[_ -]?\d+")  # its folder is the video


def warn_of_copies(
    examples: list[Example], labelled: Sequence[Example], near_copies: NearCopies, findings: Findings
) -> dict[str, int]:
    """Warn of duplicates and leaks. Gives, for each held-out split, how many images have a near copy in train.

    `examples` have their splits, and `labelled` are the same images with their boxes.
    """
    originals = _warn_of_duplicates(examples, labelled, findings)
    members = defaultdict(list)
    for index, example in enumerate(examples):
        members[example.split].append(index)

    leaked: Counter[str] = Counter()
    for split, earlier in (("eval", "train"), ("test", "train"), ("test", "eval")):
        near = near_copies.matches(members[split], members[earlier])
        for index in members[split]:
            example = examples[index]
            if (earlier, example.md5) in originals:
                original = examples[originals[earlier, example.md5]]
                message = f"is in {split}, and the same file as {original.name} in {earlier}"
            elif index in near:
                message = f"is in {split}, and nearly the same picture as {examples[near[index]].name} in {earlier}"
            else:
                continue
            findings.warn("leak", example.name, message)
            if earlier == "train":
                leaked[split] += 1
    return dict(leaked)


def _warn_of_duplicates(
    examples: list[Example], labelled: Sequence[Example], findings: Findings
) -> dict[tuple[str, str], int]:
    """Warn of equal files within one split, and of those with conflicting labels in any two.

    Gives the position of the first example of each split and MD5.
    """
    originals: dict[tuple[str, str], int] = {}
    firsts: dict[str, int] = {}
    for index, example in enumerate(examples):
        if not example.split:
            continue
        original = originals.setdefault((example.split, example.md5), index)
        first = firsts.setdefault(example.md5, index)
        twin = first if original == index else original
        if twin != index and ((conflict := _conflict(labelled[twin], labelled[index])) or twin == original):
            findings.warn("duplicate", example.name, f"is the same file as {examples[twin].name}{conflict}")
    return originals


def _conflict(original: Example, copy: Example) -> str:
    """How the labels of two equal files differ, as the end of a message. Empty if they agree."""
    if set(original.class_ids) != set(copy.class_ids):
        return ", with other labels"
    if not _same_boxes(original, copy):
        return ", with other labels: the boxes differ"
    return ""


def _same_boxes(original: Example, copy: Example) -> bool:
    """In any order, and to within a pixel, since formats round differently."""
    if set(original.boxes) == set(copy.boxes):
        return True
    if len(original.boxes) != len(copy.boxes):
        return False
    scale = (original.height, original.width, original.height, original.width)
    corners = copy.instances.corners * scale
    labels = copy.instances.classes
    unmatched = np.ones(len(labels), bool)
    for box in original.boxes:
        offsets = np.abs(corners - np.multiply(box[:4], scale)).max(axis=1)
        offsets[~unmatched | (labels != box.label)] = np.inf
        if offsets.min() > _BOX_TOLERANCE:
            return False
        unmatched[offsets.argmin()] = False
    return True


def warn_of_classes(dataset: Dataset, findings: Findings) -> None:
    """Warn of classes that are unused, nearly alike in name, missing from a split or rare."""
    counts = dataset.class_counts()
    used_ids = set().union(*counts.values())
    unused = [name for class_id, name in dataset.labels.items() if class_id not in used_ids]
    if unused:
        message = f"{counted(len(unused), 'class')} with no examples: {listed_names(unused, 5)}"
        findings.warn("unused_class", "", message)
    _warn_of_similar_names(list(dataset.labels.values()), findings)

    commonest = max(counts["train"].values(), default=0)
    rare_below = max(min(_RARE_COUNT, commonest / 2), _RARE_SHARE * commonest)
    for class_id, name in dataset.labels.items():
        if name in unused:
            continue
        for split, split_counts in counts.items():
            if not split_counts[class_id]:
                effect = "learned" if split == "train" else "scored there"
                findings.warn("class_missing", "", f"{quoted(name)} is not in {split}, so it cannot be {effect}")
        count = counts["train"][class_id]
        if 0 < count < rare_below:
            message = f"{quoted(name)} has {counted(count, 'example')} in train; the commonest class has {commonest:,}"
            findings.warn("rare_class", "", message)


def _warn_of_similar_names(names: list[str], findings: Findings) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        bare = re.sub(r"[\s.,;:_'\"-]", "", name.casefold())
        if len(bare) <= 1 or bare.isdigit():  # `a` and `A`, or 1.5 and 15, are meant to differ
            continue
        first = spellings.setdefault(bare, name)
        if first != name:
            findings.warn("similar_classes", "", f"{quoted(first)} and {quoted(name)} are kept as two classes")


def suggest_grouping(examples: list[Example], findings: Findings) -> None:
    """Frames of one video on both sides of a split make the score look better than the model is."""
    for group_by in (*FRAME_PATTERNS, "folder"):
        videos = _frames_by_video(examples, group_by)
        divided = [frames for frames in videos.values() if len({frame.split for frame in frames}) > 1]
        count = sum(map(len, divided))
        if count < _FEWEST_FRAMES:
            continue
        if len(videos) == 1:
            advice = "Hold out another video, or keep videos apart with data.group_by"
        else:
            advice = f"Keep each video on one side with --set 'data.group_by={group_by}'"
        message = f"{count:,} images are named like frames of videos that lie in several splits. {advice}"
        findings.warn("video_frames", divided[0][0].name, message)
        return


def _frames_by_video(examples: list[Example], group_by: str) -> dict[str, list[Example]]:
    videos = defaultdict(list)
    for example in examples:
        folder, name = posixpath.split(example.name)
        if group_by == "folder":
            if _BARE_FRAME.match(name):
                videos[folder].append(example)
        elif match := re.search(group_by, name):
            videos[match[1]].append(example)
    return videos
