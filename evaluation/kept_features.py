"""Score a model without running its backbone on the images that an earlier model on that backbone was scored on.

The features are the SavedModel's own, in float32, so the predictions are those of its signatures.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.runtimes.tensorflow import Halves, SavedModelRuntime
from shardline.store.feature_files import HEADER_BYTES, Arrays, FeatureFiles
from shardline.store.keys import content_key
from shardline.tasks.prediction import Prediction

MOST_SHARE_OF_CACHE = 0.25  # the Trainer's features are read many times, and matter more


def keeping_features(runtime: SavedModelRuntime, files: FeatureFiles, budget: int, images: int) -> Runtime:
    """The plain `runtime` where it has no halves, or where so many images would take too much of the `budget`."""
    halves = runtime.halves()
    if halves is None:
        return runtime
    needed = images * (HEADER_BYTES + halves.bytes_per_image)
    room = files.room(budget)
    if needed > MOST_SHARE_OF_CACHE * room:
        return runtime
    files.make_room(set(), needed, room)
    return _KeepingFeatures(runtime, halves, files)


class _KeepingFeatures(Runtime):
    is_thread_safe = True

    def __init__(self, runtime: Runtime, halves: Halves, files: FeatureFiles) -> None:
        super().__init__(runtime.location, runtime.card)
        self._halves = halves
        self._files = files

    def predict(self, images: Sequence[np.ndarray]) -> list[Prediction]:
        keys = [self._key(image) for image in images]
        rows = {key: row for key in keys if (row := self._files.read(key))}
        if missing := {key: image for key, image in zip(keys, images, strict=True) if key not in rows}:
            rows |= self._computed_and_stored(missing)
        return self._halves.top({name: np.stack([rows[key][name] for key in keys]) for name in rows[keys[0]]})

    def _key(self, pixels: np.ndarray) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()
        return content_key(self._halves.front_digest, pixels.shape, digest)

    def _computed_and_stored(self, images: dict[str, np.ndarray]) -> dict[str, Arrays]:
        columns = self._halves.front(list(images.values()))
        rows = {key: {name: column[place] for name, column in columns.items()} for place, key in enumerate(images)}
        for key, row in rows.items():
            self._files.write(key, row)
        return rows
