"""Give all of a data set's images of more than 8 bits one white level, so that equal values become equal pixels."""

from shardline.core.data.dataset import Example
from shardline.dataset.annotations import Findings

DARK_SHARE = 1 / 16  # of the white level: an image that stays below it keeps 4 of its 8 bits


def share_white_level(examples: list[Example], findings: Findings) -> None:
    """Replace each image's own white level by the highest one, in place."""
    own_levels = {index: example.white_level for index, example in enumerate(examples) if example.white_level}
    if not own_levels:
        return
    white_level = max(own_levels.values())
    brightest = [examples[index].name for index, level in own_levels.items() if level == white_level]
    dark = sum(level <= white_level * DARK_SHARE for level in own_levels.values())
    if dark > len(own_levels) / 2:
        cause = f"it sets white at {white_level:,g}, which leaves {dark:,} of {len(own_levels):,} images nearly black"
        for name in brightest:
            findings.warn("mixed_bit_depth", name, f"{cause}; scale all images to one range")
    for index in own_levels:
        examples[index] = examples[index]._replace(white_level=white_level)
