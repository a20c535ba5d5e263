"""How the time and the memory of the data stages grow with the number of images."""

from collections.abc import Callable
from functools import cache

from benchmarks.data import photos
from benchmarks.measure import Finished
from benchmarks.registry import Result, case
from benchmarks.runs import DATA_STAGES, empty_root, run_data_stages

GROWTH_COUNTS = (5000, 50_000)
GROWTH_SIZE = (192, 144)


@cache
def _growth_run(count: int) -> dict[str, Finished]:
    data = photos(count, GROWTH_SIZE, boxes=True)
    return run_data_stages(data, empty_root(f"growth-{count}"), side=128)


def _growth_of(quantity: Callable[[Finished], float], allowed: float) -> Result:
    """The factor by which a quantity grows from the small set to the large one, in the stage where it grows most."""
    small_and_large = {}
    for stage in DATA_STAGES:
        small_and_large[stage] = [round(quantity(_growth_run(count)[stage]), 1) for count in GROWTH_COUNTS]
    factor = max(large / small for small, large in small_and_large.values())
    return Result(factor, allowed, "×", small_and_large)


@case(target=1)
def growth_time() -> Result:
    return _growth_of(lambda run: run.seconds, allowed=11)


@case(target=1)
def growth_memory() -> Result:
    return _growth_of(lambda run: run.peak_mb, allowed=1.5)
