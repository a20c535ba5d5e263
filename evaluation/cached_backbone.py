"""Score a model without running its backbone on the images that an earlier model on that backbone was scored on.

After a change of settings, the backbone would take a quarter of the whole run. The Trainer's features cannot serve,
since they come from resized records. These are the SavedModel's own, so the predictions are those of its signatures.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from shardline.core.data.instances import Instances
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.runtimes.tensorflow import BackboneAndHead, SavedModelRuntime
from shardline.store.feature_files import HEADER_BYTES, Arrays, FeatureFiles
from shardline.store.keys import content_key

MOST_SHARE_OF_CACHE = 0.25  # the Trainer's features are read many times, and matter more


def with_cached_backbone(runtime: SavedModelRuntime, files: FeatureFiles, budget: int, images: int) -> Runtime:
    """The plain `runtime` if its backbone has learned, or if so many images would take too much of the `budget`."""
    parts = runtime.backbone_and_head()
    if parts is None:
        return runtime
    needed = images * (HEADER_BYTES + parts.bytes_per_image)
    room = files.room(budget)
    if needed > MOST_SHARE_OF_CACHE * room:
        return runtime
    files.make_room(set(), needed, room)
    return _CachedBackbone(runtime, parts, files)


class _CachedBackbone(Runtime):
    def __init__(self, runtime: Runtime, parts: BackboneAndHead, files: FeatureFiles) -> None:
        super().__init__(runtime.location, runtime.card)
        self._parts = parts
        self._files = files

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        keys = [self._key(image) for image in images]
        rows = {key: row for key in keys if (row := self._files.read(key))}
        if missing := {key: image for key, image in zip(keys, images, strict=True) if key not in rows}:
            rows |= self._computed_and_stored(missing)
        features = {name: np.stack([rows[key][name] for key in keys]) for name in rows[keys[0]]}
        return self.task.read_outputs(self._parts.head(features))

    def _key(self, pixels: np.ndarray) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()
        return content_key(self._parts.backbone_digest, pixels.shape, digest)

    def _computed_and_stored(self, images: dict[str, np.ndarray]) -> dict[str, Arrays]:
        columns = self._parts.features(list(images.values()))
        rows = {key: {name: column[place] for name, column in columns.items()} for place, key in enumerate(images)}
        for key, row in rows.items():
            self._files.write(key, row)
        return rows
