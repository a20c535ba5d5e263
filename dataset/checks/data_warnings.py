"""Warnings about what spoils results without being a fault in any one file."""

import posixpath
import re
from collections import Counter, defaultdict

from shardline.core.data.dataset import SPLITS, Dataset, Example
from shardline.core.text.strings import counted, quoted
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.duplicates import Lookalikes

_RARE_COUNT = 10
_RARE_SHARE = 0.01  # of the commonest class
_FEWEST_FRAMES = 10
# Each finds the video in a frame's file name, and is offered to the user as data.group_by.
_FRAME_PATTERNS = (
    r"(?i)^(.+[_.-](?:mp4|avi|mov|mkv|webm))[_#-]",
    r"(?i)^(.+?)[_ .-]*frame[_ -]?\d+",
    r"(?i)^(.*(?:video|vid|clip|seq|cam)[_-]?\d+)[_-]\d+",
)


def warn_of_copies(examples: list[Example], lookalikes: Lookalikes, findings: Findings) -> dict[str, int]:
    """Also counts the images of each held-out split that have a copy or a near copy in train."""
    members = {split: [i for i, example in enumerate(examples) if example.split == split] for split in SPLITS}
    first: dict[tuple[str, str], Example] = {}
    for example in examples:
        original = first.setdefault((example.split, example.md5), example)
        if example.split and original is not example:
            differing = ", with other labels" if set(original.class_ids) != set(example.class_ids) else ""
            findings.warn("duplicate", example.name, f"is the same file as {original.name}{differing}")
    leaked: Counter[str] = Counter()
    for split, earlier in (("eval", "train"), ("test", "train"), ("test", "eval")):
        near = lookalikes.matches(members[split], members[earlier])
        for index in members[split]:
            example = examples[index]
            if original_file := first.get((earlier, example.md5)):
                message = f"is in {split}, and the same file as {original_file.name} in {earlier}"
            elif index in near:
                message = f"is in {split}, and nearly the same picture as {examples[near[index]].name} in {earlier}"
            else:
                continue
            findings.warn("leak", example.name, message)
            leaked[split] += earlier == "train"
    return dict(+leaked)


def warn_of_classes(dataset: Dataset, findings: Findings) -> None:
    counts, labels = dataset.class_counts(), dataset.labels
    if unused := [name for class_id, name in labels.items() if not any(found[class_id] for found in counts.values())]:
        listed = ", ".join(map(quoted, unused[:5])) + (" and more" if len(unused) > 5 else "")
        findings.warn("unused_class", "", f"{counted(len(unused), 'class')} with no examples: {listed}")
    spellings: dict[str, str] = {}
    for name in labels.values():
        bare = re.sub(r"[\s.,;:_'\"-]", "", name.casefold())
        if len(bare) > 1 and not bare.isdigit() and (first := spellings.setdefault(bare, name)) != name:
            findings.warn("similar_classes", "", f"{quoted(first)} and {quoted(name)} are kept as two classes")
    commonest = max(counts["train"].values())
    for class_id, name in labels.items():
        if name in unused:
            continue
        for split, found in counts.items():
            if not found[class_id]:
                effect = "learned" if split == "train" else "scored there"
                findings.warn("class_missing", "", f"{quoted(name)} is not in {split}, so it cannot be {effect}")
        count = counts["train"][class_id]
        if 0 < count < max(min(_RARE_COUNT, commonest / 2), _RARE_SHARE * commonest):
            message = f"{quoted(name)} has {counted(count, 'example')} in train; the commonest class has {commonest:,}"
            findings.warn("rare_class", "", message)


def suggest_grouping(examples: list[Example], findings: Findings) -> None:
    """Frames of one video on both sides of a split make the score look better than the model is."""
    for pattern in (*_FRAME_PATTERNS, "folder"):
        videos = defaultdict(list)
        for example in examples:
            folder, name = posixpath.split(example.name)
            if pattern == "folder" and re.match(r"(?i)frame[_ -]?\d+", name):
                videos[folder].append(example)
            elif pattern != "folder" and (match := re.search(pattern, name)):
                videos[match[1]].append(example)
        divided = [frames for frames in videos.values() if len({frame.split for frame in frames}) > 1]
        if (count := sum(map(len, divided))) >= _FEWEST_FRAMES:
            advice = f"Keep each video on one side with --set 'data.group_by={pattern}'"
            if len(videos) == 1:
                advice = "Hold out another video, or keep videos apart with data.group_by"
            message = f"{count:,} images are named like frames of videos that lie in several splits. {advice}"
            findings.warn("video_frames", divided[0][0].name, message)
            return
