"""Every class trains, and the shares come as near as the units allow."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.dataset.splits.sides import stratified_sides


def divide(units, shares=None, settled=()):
    """Each unit is a list of images, and each image a list of classes. Counts the images by class and split."""
    examples = []
    positions = []
    for unit in units:
        positions.append(list(range(len(examples), len(examples) + len(unit))))
        for classes in unit:
            examples.append(
                Example("", Source(""), "", 1, 1, "", Instances.of(Box(0, 0, 1, 1, label) for label in classes))
            )
    settled = [*settled, *[""] * (len(examples) - len(settled))]
    sides = stratified_sides(examples, positions, settled, shares or {"eval": 0.2})
    assert all(len({sides[image] for image in unit}) == 1 for unit in positions)
    counts = Counter(sides)
    counts.update((label, side) for example, side in zip(examples, sides, strict=True) for label in example.class_ids)
    return counts


def singles(sizes):
    return [[[label]] for label, size in enumerate(sizes) for _ in range(size)]


@given(st.lists(st.integers(1, 60), min_size=2, max_size=12))
def test_each_class_is_within_one_image_of_its_share(sizes):
    counts = divide(singles(sizes))
    for label, size in enumerate(sizes):
        assert counts[label, "train"] >= 1
        assert counts[label, "eval"] >= min(1, size - 1)
        assert abs(counts[label, "eval"] - size / 5) < 1


def test_three_shares_are_met_in_each_class():
    counts = divide(singles([40] * 21), {"eval": 0.15, "test": 0.25})
    assert {(counts[label, "train"], counts[label, "eval"], counts[label, "test"]) for label in range(21)} == {
        (24, 6, 10)
    }


def test_rounding_in_many_small_classes_does_not_add_up():
    assert divide(singles([7] * 100))["eval"] == pytest.approx(140, abs=2)


@given(st.lists(st.integers(1, 300), min_size=2, max_size=8))
def test_of_a_few_groups_the_best_set_is_held_out(sizes):
    held_out = divide([[[0]] * size for size in sizes])["eval"]
    wanted = sum(sizes) / 5
    possible = [sum(chosen) for count in range(1, len(sizes)) for chosen in combinations(sizes, count)]
    assert abs(held_out - wanted) <= max(min(abs(size - wanted) for size in possible), 0.5, wanted / 100)


def test_a_class_in_one_group_keeps_that_group_in_train():
    counts = divide([[[0]] * 19 + [[1]], [[0]] * 30, [[0]] * 50])
    assert (counts[1, "train"], counts["eval"]) == (1, 30)


def test_images_with_several_classes_or_none_give_each_its_share():
    present = np.random.default_rng(0).random((600, 12)) < np.geomspace(0.5, 0.01, 12)
    counts = divide([[np.flatnonzero(row).tolist()] for row in present])
    assert counts["eval"] == pytest.approx(120, abs=2)
    for label, total in enumerate(present.sum(axis=0)):
        assert counts[label, "eval"] == pytest.approx(total / 5, abs=1.5)


def test_new_images_make_up_for_an_earlier_uneven_split():
    counts = divide(singles([20, 20]), settled=["train"] * 10)
    assert (counts[0, "eval"], counts[1, "eval"]) == (4, 4)
