import numpy as np
from labelled_data import sample_image

from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.checks.thumbnails import COLOUR_SIDE


def thumbnail(seed, noise_seed=None):
    pixels = np.asarray(sample_image(seed, (COLOUR_SIDE, COLOUR_SIDE)), int)
    if noise_seed is not None:
        pixels = pixels + np.random.default_rng(noise_seed).integers(-2, 3, pixels.shape)
    return pixels.clip(0, 255).astype(np.uint8).tobytes()


def test_noisy_copies_are_found_among_thousands_and_nothing_else():
    near_copies = NearCopies([*map(thumbnail, range(3000)), *(thumbnail(seed, seed) for seed in range(100))])
    assert near_copies.matches(range(3000, 3100), range(3000)) == {3000 + seed: seed for seed in range(100)}
    assert len(set(near_copies.clusters())) == 3000


def test_frames_of_a_still_scene_form_one_cluster():
    assert len(set(NearCopies([thumbnail(0, frame) for frame in range(500)]).clusters())) == 1
