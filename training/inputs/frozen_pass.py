"""A frozen backbone in OpenVINO, which on a CPU is faster than TensorFlow, above all in bfloat16.

It gives what `Network.features` gives, to within rounding, so cached features do not say which of the two made them.
"""

import math
import platform
import tempfile
import threading
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from shardline.core.parallel.resources import usable_cores
from shardline.core.progress import Progress
from shardline.inference.runtimes.extras import import_openvino
from shardline.inference.runtimes.openvino import run_queued, shared_core
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.store.feature_files import Arrays

BFLOAT16 = tf.bfloat16.as_numpy_dtype  # half the size of float32 with all of its range
LEAST_GIGAFLOPS = 400  # of all views together. Less work would not repay the two seconds that compiling takes
PIXELS_IN_A_REQUEST = 110_000  # small images go several at a time, so that the weights are read less often
MOST_IMAGES_IN_A_REQUEST = 4
MOST_REQUESTS = 8  # at once, as a step's batch has no more. Further cores then share a request
PRECISIONS = {"bfloat16": "bf16"}  # anything else runs in float32


def pays_to_compile(network: Network, views: int) -> bool:
    """Only x86-64 has been measured. TFX's environment has no OpenVINO."""
    spec = network.spec
    gigaflops = views * network.family.gigaflops_at(spec.image_size, for_detection=spec.has_boxes)
    return gigaflops >= LEAST_GIGAFLOPS and platform.machine() == "x86_64" and find_spec("openvino") is not None


class FrozenPass:
    """It is compiled at the first call, with the weights that the backbone has then."""

    def __init__(self, network: Network, progress: Progress) -> None:
        self._network = network
        self._progress = progress
        size = network.spec.image_size
        self._request_size = min(max(PIXELS_IN_A_REQUEST // math.prod(size), 1), MOST_IMAGES_IN_A_REQUEST)
        self._function = tf.function(self._features, autograph=False)
        self._lock = threading.Lock()  # the training steps and the evaluations both ask for features

    def __call__(self, images: np.ndarray) -> Arrays:
        """The features of uint8 images, in bfloat16."""
        filler = np.zeros((-len(images) % self._request_size, *images.shape[1:]), np.uint8)
        requests = np.concatenate([images, filler]).reshape(-1, self._request_size, *images.shape[1:])
        with self._lock:
            results = self._in_openvino(requests) if self._queue is not None else self._in_tensorflow(requests)
        return {name: np.concatenate([result[name] for result in results])[: len(images)] for name in results[0]}

    def trace(self) -> Any:
        """The concrete function. Only the first call takes time."""
        images = tf.TensorSpec([self._request_size, *self._network.spec.image_size, 3], tf.uint8)
        return self._function.get_concrete_function(images)

    def _features(self, images: tf.Tensor) -> Tensors:
        """All as floats. A network may hand on its images, and OpenVINO loses an output that is its input."""
        features = self._network.features(images)
        return {name: tf.cast(values, tf.float32) if values is images else values for name, values in features.items()}

    def _in_openvino(self, requests: np.ndarray) -> list[Arrays]:
        names = sorted(self.trace().structured_outputs)  # the order in which TensorFlow flattens them
        results = run_queued(self._queue, list(requests), lambda values: values.astype(BFLOAT16))
        return [dict(zip(names, outputs, strict=True)) for outputs in results]

    def _in_tensorflow(self, requests: np.ndarray) -> list[Arrays]:
        results = [self._function(tf.constant(images)) for images in requests]
        return [{name: values.numpy().astype(BFLOAT16) for name, values in result.items()} for result in results]

    @cached_property
    def _queue(self) -> Any:
        """None where OpenVINO cannot run the backbone."""
        try:
            return self._compile()
        except (ImportError, OSError, RuntimeError) as error:
            cause = str(error).strip().splitlines()[-1]
            self._progress.note(f"warning: OpenVINO failed ({cause}), so the backbone runs slower, in TensorFlow")
            return None

    def _compile(self) -> Any:
        openvino = import_openvino()
        core = shared_core()
        traced = self.trace()
        weights = _variables_by_node(traced)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "backbone.pb")
            file.write_bytes(_graph_in_float32(traced, weights).SerializeToString())
            whole = core.read_model(file)
        images = []
        for parameter in whole.get_parameters():
            variable = weights.get(parameter.friendly_name.partition(":")[0])
            if variable is None:
                images.append(parameter)
            else:
                parameter.output(0).replace(openvino.op.Constant(variable.numpy()).output(0))
        outputs = [whole.output(tensor.name) for tensor in traced.outputs]
        model = openvino.Model([output.get_node() for output in outputs], images)
        settings = {
            "INFERENCE_PRECISION_HINT": PRECISIONS.get(self._network.dtype.name, "f32"),
            "INFERENCE_NUM_THREADS": usable_cores(),
            "NUM_STREAMS": min(usable_cores(), MOST_REQUESTS),
            "ENABLE_CPU_PINNING": False,  # the training steps run on the same cores
        }
        return openvino.AsyncInferQueue(core.compile_model(model, "CPU", settings))


def _variables_by_node(function: Any) -> dict[str, tf.Variable]:
    by_handle = {id(variable.handle): variable for variable in function.variables}
    captures = function.graph.captures
    return {inner.op.name: by_handle[id(outer)] for outer, inner in captures if id(outer) in by_handle}


def _graph_in_float32(function: Any, weights: dict[str, tf.Variable]) -> tf.compat.v1.GraphDef:
    """OpenVINO then decides for itself which ops can do with 16 bits.

    The `weights` become inputs. As constants they would take a second to serialise, and no other thread would run.
    """
    float32 = tf.float32.as_datatype_enum
    halves = (tf.bfloat16.as_datatype_enum, tf.float16.as_datatype_enum)
    captured = {inner.op.name: outer for outer, inner in function.graph.captures}
    graph = function.graph.as_graph_def()
    for node in graph.node:
        if node.name in weights:
            _make_input(node, weights[node.name])
        elif node.name in captured:
            _make_constant(node, captured[node.name].numpy())
        elif node.op == "Const" and node.attr["dtype"].type in halves:
            _make_constant(node, tf.make_ndarray(node.attr["value"].tensor).astype(np.float32))
        elif node.op == "ReadVariableOp":
            node.op = "Identity"
            node.attr["T"].type = node.attr.pop("dtype").type
        for attribute in node.attr.values():
            if attribute.type in halves:
                attribute.type = float32
    return graph


def _make_input(node: tf.compat.v1.NodeDef, variable: tf.Variable) -> None:
    node.ClearField("attr")
    node.attr["dtype"].type = variable.dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())


def _make_constant(node: tf.compat.v1.NodeDef, values: np.ndarray) -> None:
    tensor = tf.make_tensor_proto(values)
    node.op = "Const"
    node.ClearField("attr")
    node.attr["dtype"].type = tensor.dtype
    node.attr["value"].tensor.CopyFrom(tensor)
