import numpy as np
import pytest

from shardline.inference.batches import BATCH_SIZE, decoded_batches, gpu_batch_size, padded_for_gpu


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


@pytest.mark.parametrize(("side", "expected"), [(64, 32), (331, 32), (512, 16), (640, 8), (4096, 8)])
def test_a_gpu_takes_more_images_of_a_small_input_and_never_fewer_than_a_cpu(side, expected):
    assert gpu_batch_size((side, side)) == expected


def test_a_gpu_meets_few_batch_sizes_and_the_padding_is_the_cheapest_image():
    images = [image_of(number, 50 - number) for number in range(32)]
    assert {len(padded_for_gpu(images[:count])) for count in range(1, 33)} == {1, 2, 4, 8, 16, 32}
    assert [image[0, 0, 0] for image in padded_for_gpu(images[:5])] == [0, 1, 2, 3, 4, 4, 4, 4]
