"""Choose the units to hold out, so that every class trains and each comes as near to its share as the units allow.

A unit is a set of images that stay together. It counts once for each image of a class that it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import comb

# Two more things to count, beside the classes.
ALL_IMAGES = -1
NO_CLASS = -2

Counts = Mapping[int, int]  # images by class id

_NEAR_ENOUGH = 0.01  # of the number wanted
_UNDER_ONE = 0.999  # a share times a count is not exact in floating point
_MOST_ROUNDS = 8
_MOST_CANDIDATES = 12  # on each side of an exchange
_MOST_EXCHANGES = 600  # that are weighed in one round


class Selection:
    """Takes units from train into one held-out split. Units are known by their position, and earlier ones go first."""

    def __init__(self, units: Sequence[Counts], totals: Counts, train: Counts, held_out: Counts, share: float) -> None:
        """`train` counts the `units` too. `held_out` counts what is in the split already."""
        self._units = units
        self._totals = totals
        self._train = Counter(train)
        self._held_out = Counter(held_out)
        self._wanted = {class_id: share * total for class_id, total in totals.items()}
        self._chosen: set[int] = set()

    def choose(self) -> set[int]:
        """Rare classes choose first, since they have the least choice."""
        units_by_class = defaultdict(list)
        for unit, counts in enumerate(self._units):
            for class_id in counts:
                units_by_class[class_id].append(unit)
        classes = sorted(units_by_class, key=lambda class_id: (class_id == ALL_IMAGES, self._totals[class_id]))
        for class_id in classes:
            self._fill(class_id, units_by_class[class_id])
        for class_id in classes:
            self._improve(class_id, units_by_class[class_id])
        self._even_out_rounding()
        return self._chosen

    def _fill(self, class_id: int, units: list[int]) -> None:
        for unit in units:
            if self._room(class_id) <= 0:
                return
            if unit not in self._chosen and self._fits(self._units[unit]):
                self._move(unit)

    def _room(self, class_id: int) -> int:
        return min(round(self._wanted[class_id]) - self._held_out[class_id], self._train[class_id] - 1)

    def _fits(self, counts: Counts) -> bool:
        return all(count <= self._room(class_id) for class_id, count in counts.items())

    def _improve(self, class_id: int, units: list[int]) -> None:
        """Exchange units of a class for as long as that helps."""
        for _ in range(_MOST_ROUNDS):
            if self._is_near_enough(class_id):
                return
            best = min(self._exchanges(units), key=self._cost)
            if self._cost(best) >= 0:
                return
            for unit in best:
                self._move(unit)

    def _is_near_enough(self, class_id: int) -> bool:
        wanted = self._wanted[class_id]
        held_out = self._held_out[class_id]
        return held_out > 0 and abs(held_out - wanted) <= max(0.5, _NEAR_ENOUGH * wanted)

    def _even_out_rounding(self) -> None:
        """Many small classes may all have been rounded the same way."""
        for unit in range(len(self._units)):
            if self._is_near_enough(ALL_IMAGES):
                return
            shortfall = self._wanted[ALL_IMAGES] - self._held_out[ALL_IMAGES]
            gain = self._direction(unit) * self._units[unit][ALL_IMAGES]
            if abs(shortfall - gain) < abs(shortfall) and self._rounds_the_other_way(unit):
                self._move(unit)

    def _rounds_the_other_way(self, unit: int) -> bool:
        """Whether the unit can change sides and leave each of its classes on both, within one image of its share."""
        direction = self._direction(unit)
        for class_id, count in self._units[unit].items():
            held_out = self._held_out[class_id] + direction * count
            on_both_sides = held_out > 0 and self._train[class_id] > direction * count
            if class_id != ALL_IMAGES and not (on_both_sides and abs(held_out - self._wanted[class_id]) < _UNDER_ONE):
                return False
        return True

    def _direction(self, unit: int) -> int:
        """1 if moving the unit adds to the held-out split, and -1 if it takes from it."""
        return -1 if unit in self._chosen else 1

    def _exchanges(self, units: list[int]) -> Iterator[tuple[int, ...]]:
        """Sets of units that might change sides. Of a few units, every set is tried."""
        chosen = self._varied([unit for unit in reversed(units) if unit in self._chosen])
        candidates = chosen + self._varied([unit for unit in units if unit not in self._chosen])
        count = 0
        for size in range(1, len(candidates) + 1):
            count += comb(len(candidates), size)
            if count > _MOST_EXCHANGES:
                return
            yield from combinations(candidates, size)

    def _varied(self, units: list[int]) -> list[int]:
        """The first few units, with no more than two that have the same counts."""
        seen: Counter[frozenset[tuple[int, int]]] = Counter()
        varied = []
        for unit in units:
            counts = frozenset(self._units[unit].items())
            seen[counts] += 1
            if seen[counts] <= 2:
                varied.append(unit)
            if len(varied) == _MOST_CANDIDATES:
                break
        return varied

    def _cost(self, exchange: tuple[int, ...]) -> float:
        """How much worse the split gets if these units change sides."""
        gains: dict[int, int] = defaultdict(int)
        for unit in exchange:
            direction = self._direction(unit)
            for class_id, count in self._units[unit].items():
                gains[class_id] += direction * count
        cost = 0.0
        for class_id, gain in gains.items():
            if class_id != NO_CLASS and gain > 0 and gain >= self._train[class_id]:
                return float("inf")
            held_out = self._held_out[class_id]
            cost += self._misfit(class_id, held_out + gain) - self._misfit(class_id, held_out)
        return round(cost, 9)  # so that an exchange of equals is no gain

    def _misfit(self, class_id: int, held_out: int) -> float:
        """The squared error of the share, weighted by the class's size. To have nothing held out is the worst error."""
        total = self._totals[class_id]
        if held_out == 0 and class_id != NO_CLASS:
            return total
        return (held_out - self._wanted[class_id]) ** 2 / total

    def _move(self, unit: int) -> None:
        direction = self._direction(unit)
        self._chosen ^= {unit}
        for class_id, count in self._units[unit].items():
            self._held_out[class_id] += direction * count
            self._train[class_id] -= direction * count
