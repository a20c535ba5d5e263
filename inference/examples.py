"""Run a model on a data set's examples."""

from collections.abc import Sequence

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.originals import read_verified
from shardline.core.images import decode_pixels
from shardline.core.progress import Progress
from shardline.inference.batches import decoded_batches
from shardline.inference.runtimes.runtime import Runtime


def predict_examples(runtime: Runtime, examples: Sequence[Example], progress: Progress) -> list[Instances]:
    """Predict on the examples' original files, decoded as the model's training images were."""
    white_level = runtime.card.spec.white_level

    def decode(example: Example) -> np.ndarray:
        runtime.require_size(example.name, example.height, example.width)
        return decode_pixels(read_verified(example), white_level)

    predictions = []
    for batch in decoded_batches(decode, examples, runtime.batch_size):
        predictions += runtime.predict(batch)
        progress.advance(len(batch))
    return predictions
