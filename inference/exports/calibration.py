"""Run a graph on sample images, and record the values that its tensors take."""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx

from shardline.inference.exports.eight_bits import Observed
from shardline.inference.exports.graphs import as_model, chain
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.inference.runtimes.onnx import PROVIDERS, session_options

ROWS_PER_IMAGE = 16


def observe(
    graph: onnx.GraphProto, channel_axes: Mapping[str, int], inputs: Iterable[np.ndarray]
) -> dict[str, Observed]:
    """`channel_axes` names the tensors to watch. Each of `inputs` is a batch of one image."""
    if not channel_axes:
        return {}
    watched = [onnx.ValueInfoProto(name=name) for name in channel_axes]
    content = as_model(chain([graph], graph.input, watched)).SerializeToString()
    session = import_onnxruntime().InferenceSession(content, session_options(), providers=PROVIDERS)
    rng = np.random.default_rng(0)
    seen: dict[str, list[Observed]] = {name: [] for name in channel_axes}
    for pixels in inputs:
        results = session.run(None, {graph.input[0].name: pixels})
        for (name, axis), values in zip(channel_axes.items(), results, strict=True):
            rows = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
            sample = rows[rng.permutation(len(rows))[:ROWS_PER_IMAGE]]
            seen[name].append(Observed(rows.min(axis=0), rows.max(axis=0), sample))
    return {name: Observed(*map(np.vstack, zip(*images, strict=True))) for name, images in seen.items()}
