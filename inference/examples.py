"""Run a model on a data set's examples."""

from collections.abc import Sequence

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.originals import read_verified
from shardline.core.images import decode_pixels
from shardline.core.parallel.overlap import CALLS_AT_ONCE, two_at_a_time
from shardline.core.progress import Progress
from shardline.inference.batches import decoded_batches
from shardline.inference.runtimes.runtime import Runtime


def predict_examples(runtime: Runtime, examples: Sequence[Example], progress: Progress) -> list[Instances]:
    """Predict on the examples' original files, decoded as the model's training images were."""
    white_level = runtime.card.spec.white_level

    def decode(example: Example) -> np.ndarray:
        runtime.require_size(example.name, example.height, example.width)
        return decode_pixels(read_verified(example), white_level)

    if runtime.is_thread_safe:
        by_batch = two_at_a_time(runtime.predict, decoded_batches(decode, examples, CALLS_AT_ONCE, runtime.batch_size))
    else:
        by_batch = map(runtime.predict, decoded_batches(decode, examples, size=runtime.batch_size))
    predictions = []
    for batch in by_batch:
        predictions += batch
        progress.advance(len(batch))
    return predictions
