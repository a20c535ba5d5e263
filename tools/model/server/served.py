"""One version of a model, ready to answer."""

from collections.abc import Sequence

import numpy as np

from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.images import GREY
from shardline.inference.runtimes.runtime import Runtime
from shardline.tools.model.server.tally import Tally


class ServedModel:
    def __init__(self, runtime: Runtime, version: int) -> None:
        """It predicts once. That proves that the model runs, and spares the first request the slow first run."""
        self.runtime = runtime
        self.spec = runtime.card.spec
        self.version = version
        self.tally = Tally(runtime, version)
        self.last_run_failed = False
        self.grey_image = np.full((*self.spec.image_size, 3), GREY, np.uint8)
        [prediction] = self.predict([self.grey_image])
        self.example_outputs = self.signature_outputs(prediction)

    def predict(self, images: Sequence[np.ndarray]) -> list[Instances]:
        try:
            predictions = self.runtime.predict(images)
            if not all(np.isfinite(np.asarray(prediction.scores)).all() for prediction in predictions):
                raise bad_input(self.runtime.location, "its scores are not numbers", "Train it again.")
        except Exception:
            self.last_run_failed = True
            raise
        self.last_run_failed = False
        return predictions

    def signature_outputs(self, prediction: Instances) -> dict[str, np.ndarray]:
        """One image's share of the SavedModel's outputs, whichever runtime made the prediction."""
        return self.runtime.task.as_outputs(prediction, self.spec.max_merged_detections or self.spec.max_detections)
