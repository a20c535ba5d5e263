"""Notice numbers that are off by one against the list that they refer to."""

from collections.abc import Collection

from shardline.core.errors import bad_input


def refuse_shifted(used: Collection[int], named: Collection[int], where: str, fix: str, what: str = "class") -> None:
    """Refuse numbers that pass one end of the list by one and leave the other end unused.

    Skipping the few images of the class without a name would hide that every other class has its neighbour's.
    """
    if not used or not named:
        return
    for shift, stray, unused in ((1, max(named) + 1, min(named)), (-1, min(named) - 1, max(named))):
        if stray in used and unused not in used and all(number - shift in named for number in used):
            cause = (
                f"{what} {stray} is used but not listed, and {what} {unused} is never used, "
                f"so the labels seem to count from {min(named) + shift} and the list from {min(named)}"
            )
            raise bad_input(where, cause, fix)
