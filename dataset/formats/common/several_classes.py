"""Whether images with several classes make the data multi-label, or are slips in a classifier's."""

from collections.abc import Sequence

from shardline.core.text.display import quoted
from shardline.dataset.annotations import Unusable
from shardline.dataset.files.data_files import DataFiles

_MOST_SLIPS = 2
_MOST_SKIPPED = 0.1  # as data.max_skipped has it by default


def is_multilabel(files: DataFiles, class_counts: Sequence[int]) -> bool:
    """From how many classes each labelled image has. By itself, it is only data that could train no classifier."""
    if files.names_one_class is not None:
        return not files.names_one_class
    total = len(class_counts)
    several = sum(count > 1 for count in class_counts)
    return several > min(_MOST_SLIPS, total / 5) and total - class_counts.count(1) > _MOST_SKIPPED * total


def several_classes(classes: Sequence[str]) -> Unusable:
    cause = f"it has the classes {quoted(classes[0])} and {quoted(classes[1])}, but a classifier learns one"
    return Unusable("several_classes", f"{cause}; data.task=multilabel learns several")
