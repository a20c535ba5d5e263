import numpy as np

from shardline.inference.batches import BATCH_SIZE, decoded_batches


def image_of(number, side):
    """It takes no memory, whatever its size."""
    return np.broadcast_to(np.uint8(number), (side, side, 3))


def test_small_images_come_in_full_batches_and_in_order():
    batches = list(decoded_batches(lambda number: image_of(number, 10), range(BATCH_SIZE + 3)))
    assert [len(batch) for batch in batches] == [BATCH_SIZE, 3]
    assert [image[0, 0, 0] for batch in batches for image in batch] == list(range(BATCH_SIZE + 3))


def test_huge_images_come_singly_and_only_one_is_decoded_ahead():
    numbers = iter(range(100))
    batches = decoded_batches(lambda number: image_of(number, 10_000), numbers)
    assert len(next(batches)) == 1
    assert next(numbers) == 2


def test_batches_that_run_at_once_share_the_room_of_one():
    def first_batch(side, shared_by):
        return next(decoded_batches(lambda number: image_of(number, side), range(100), shared_by))

    assert len(first_batch(10, shared_by=2)) == BATCH_SIZE / 2
    assert len(first_batch(3000, shared_by=2)) == len(first_batch(3000, shared_by=1)) / 2
