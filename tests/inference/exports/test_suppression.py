import numpy as np
import pytest
from tensorrt_limits import tensorrt_refusals

from shardline.inference.exports.graphs import as_model
from shardline.inference.exports.tracing import trace
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.models.runtime import tf

CANDIDATES = 30
CLASSES = 3


@pytest.mark.parametrize("most", [5, 60, 2 * CANDIDATES * CLASSES])
def test_it_keeps_what_tensorflow_keeps_in_a_form_that_tensorrt_reads(most):
    def suppress(inputs):
        found = tf.image.combined_non_max_suppression(
            inputs["boxes"][:, :, None], inputs["scores"], most, most, 0.3, 0.2
        )
        return found._asdict()

    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 0.5, (3, CANDIDATES, 2))
    scores = rng.uniform(size=(3, CANDIDATES, CLASSES)) * [[[1]], [[0.1]], [[0.3]]]  # the second image has nothing
    inputs = {"boxes": np.float32(np.dstack([corners, corners + 0.4])), "scores": np.float32(scores)}
    specs = {name: tf.TensorSpec([None, *values.shape[1:]]) for name, values in inputs.items()}
    model = as_model(trace(suppress, specs, "suppress").graph)

    expected = suppress(inputs)
    found = import_onnxruntime().InferenceSession(model.SerializeToString()).run(list(expected), inputs)
    for values, wanted in zip(found, expected.values(), strict=True):
        np.testing.assert_array_equal(values, wanted, strict=True)
    assert tensorrt_refusals(model) == []
