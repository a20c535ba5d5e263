"""A scene is a set of images that show the same thing, such as the frames of a video, or a photo and its crops."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from shardline.core.data.dataset import Example
from shardline.dataset.checks.union_find import UnionFind
from shardline.dataset.splits.batch import FEWEST_FRAMES, Link

LONGEST_CHAIN_OF_COPIES = 10  # a longer one is a still camera rather than one photo
# The strengths of links between copies. Those of other links lie between the two.
STRONGEST = 2.0
WEAKEST = -2.0


@dataclass
class Scenes:
    """Images are known by their position among the examples."""

    numbers: list[int]  # for each image, the position of its scene's first image
    links: list[Link] = field(default_factory=list)  # what holds the scenes together
    groups: list[str] | None = None  # each image's group, where data.group_by gave the scenes. They are never divided

    def units(self, examples: list[Example], eval_share: float) -> list[int]:
        """`numbers`, with the scenes divided that would leave their classes next to nothing to hold out."""
        return self.parts(examples, self._dominant(examples, eval_share), eval_share)

    def _dominant(self, examples: list[Example], eval_share: float) -> set[int]:
        """The scenes of which most labels are of classes that they hold nearly all of.

        A video is not divided for a rare class that only passes through it, since its other classes would leak.
        """
        sizes = Counter(self.numbers)
        totals: Counter[int] = Counter()
        scene_counts: dict[int, Counter[int]] = defaultdict(Counter)
        for scene, example in zip(self.numbers, examples, strict=True):
            totals.update(set(example.class_ids))
            if sizes[scene] >= FEWEST_FRAMES:
                scene_counts[scene].update(set(example.class_ids))
        nearly_all = 1 - eval_share / 2
        dominant = set()
        for scene, counts in scene_counts.items():
            held = sum(count for class_id, count in counts.items() if count > nearly_all * totals[class_id])
            if held > counts.total() / 2:
                dominant.add(scene)
        return dominant

    def parts(self, examples: list[Example], divided: Collection[int], share: float) -> list[int]:
        """`numbers`, with the `divided` scenes cut at their weakest links.

        A part holds images of the same classes, and at most `share` of those in its scene, unless they are copies.
        """
        if self.groups or not divided:
            return self.numbers
        classes = [frozenset(example.class_ids) for example in examples]
        sizes = Counter(zip(self.numbers, classes, strict=True))
        parts = UnionFind(len(examples))
        parts.join_equal(example.md5 for example in examples)
        for strength, first, second in sorted(self.links, key=lambda link: -link.strength):
            scene = self.numbers[first]
            size = sizes[scene, classes[first]]
            most = math.ceil(size * share)
            if strength == STRONGEST:
                most = max(most, min(LONGEST_CHAIN_OF_COPIES, size // 2))
            fits = classes[first] == classes[second] and parts.size(first) + parts.size(second) <= most
            if fits or scene not in divided:
                parts.join(first, second)
        return parts.roots()

    def mark(self, examples: list[Example], eval_share: float) -> None:
        """Set the `scene` of the examples, which have their splits, in place.

        Where a class is scored on the one scene that it trained on, the score varies only with the parts of that scene.
        """
        trained = {scene for scene, example in zip(self.numbers, examples, strict=True) if example.split == "train"}
        numbers = self.parts(examples, self._dominant(examples, eval_share) & trained, eval_share)
        sizes = Counter(numbers)
        for image, number in enumerate(numbers):
            if sizes[number] > 1:
                examples[image] = examples[image]._replace(scene=number + 1)
