"""Deal images to folds, so that no model judges an image whose scene or copy it has learned from."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from shardline.core.data.dataset import Example, scene_numbers

NO_CLASS = -1


def deal_folds(examples: Sequence[Example], count: int) -> list[int]:
    """Each example's fold. Every class is spread as evenly as its scenes allow. Few scenes fill fewer folds."""
    scenes = defaultdict(list)
    for image, scene in enumerate(scene_numbers(examples)):
        scenes[scene].append(image)

    def class_counts(images: Sequence[int]) -> Counter[int]:
        return Counter(
            class_id for image in images for class_id in examples[image].instances.classes.tolist() or [NO_CLASS]
        )

    totals = class_counts(range(len(examples)))

    def rarest_class(images: list[int]) -> int:
        return min(class_counts(images), key=lambda class_id: (totals[class_id], class_id))

    def priority(images: list[int]) -> tuple[int, int, str]:
        """Rare classes and large scenes go first, since they have the least choice."""
        return totals[rarest_class(images)], -len(images), examples[images[0]].md5

    folds = [0] * len(examples)
    dealt: list[Counter[int]] = [Counter() for _ in range(count)]
    sizes = [0] * count
    for images in sorted(scenes.values(), key=priority):
        class_id = rarest_class(images)
        _, _, fold = min((dealt[fold][class_id], sizes[fold], fold) for fold in range(count))
        dealt[fold] += class_counts(images)
        sizes[fold] += len(images)
        for image in images:
            folds[image] = fold
    return folds
