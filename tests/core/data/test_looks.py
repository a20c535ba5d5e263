import numpy as np

from shardline.core.data.looks import look_of, recognise

CELLS = 688


def looks(thumbnails, prefix):
    return {f"{prefix}{number}": look_of(cells) for number, cells in enumerate(thumbnails)}


def test_a_look_stays_as_it_is_stored():
    assert look_of(np.arange(CELLS) % 256) == "bcff2bffe5007c002a00c9ff30ffabfe04fe3200530133008f0093001f0079ff"


def test_copies_are_recognised_and_other_images_are_not():
    rng = np.random.default_rng(0)
    thumbnails = rng.uniform(100, 156, (2000, CELLS))
    known = looks(thumbnails[:1000], "old") | {"no look": ""}
    copies = looks(thumbnails + rng.normal(0, 1.5, thumbnails.shape), "new") | {"no look": "", "neither": ""}
    expected = {f"new{number}": f"old{number}" for number in range(1000)}
    assert recognise(copies.items(), known) == expected | {"no look": "no look"}


def test_new_frames_of_a_still_camera_are_no_copies_of_its_old_ones():
    rng = np.random.default_rng(0)
    frames = rng.uniform(0, 255, CELLS) + rng.normal(0, 2, (200, CELLS))
    known = looks(frames[:100], "old")
    assert len(recognise(looks(frames[100:], "new").items(), known)) <= 2
    copies = looks(frames[:100] + rng.normal(0, 0.4, (100, CELLS)), "new")
    assert recognise(copies.items(), known) == {f"new{number}": f"old{number}" for number in range(100)}
