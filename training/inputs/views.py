"""Which view of which image each step of training sees. A view is one fixed augmentation of an image."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shardline.models.architectures import Recipe

PLAIN = 0  # the number of the view that is the image itself
EPOCHS_PER_NEW_VIEW = 3
USES_PER_VIEW = 4  # a view has to be read about this often to be worth computing
LEAST_VIEWS_IN_ALL = 120  # of all images together: so few cost little on any backbone


class View(NamedTuple):
    image: int  # its place in the split's records
    number: int


@dataclass(frozen=True)
class ViewOrder:
    """Every image once in each epoch. Views come in one by one, so a phase that ends early never makes the last."""

    images: int
    views: int
    batch_size: int
    seed: int

    def batch(self, number: int) -> list[View]:
        views = []
        for position in range(number * self.batch_size, (number + 1) * self.batch_size):
            epoch, place = divmod(position, self.images)
            image = int(_shuffled(self.images, self.seed, epoch)[place])
            views.append(View(image, (epoch + image) % self.views_in(epoch)))
        return views

    def views_in(self, epoch: int) -> int:
        return min(1 + epoch // EPOCHS_PER_NEW_VIEW, self.views)


def wanted_views(recipe: Recipe, backbone_gigaflops: float, images: int, epochs: float) -> int:
    affordable = max(recipe.gigaflops_for_views / backbone_gigaflops, math.ceil(LEAST_VIEWS_IN_ALL / images))
    return int(min(math.ceil(epochs / USES_PER_VIEW), recipe.cached_views, affordable))


@lru_cache(maxsize=2)
def _shuffled(images: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(images)
