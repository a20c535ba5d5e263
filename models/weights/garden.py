"""Model Garden checkpoints, read through their object graph so that every restored variable is counted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shardline.core.errors import bad_input
from shardline.models.runtime import tf
from shardline.models.spec import Pyramid

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
OBJECT_DETECTION_API = ("_feature_extractor", "_box_predictor", "FeatureExtractor/", "FirstStageFeatureExtractor/")


class GardenCheckpoint:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        try:
            self._reader = tf.train.load_checkpoint(prefix)
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            raise bad_input(prefix, "the checkpoint is damaged", "Fetch it again.") from error
        self._shapes = self._reader.get_variable_to_shape_map()
        if any(mark in key for key in self._shapes for mark in OBJECT_DETECTION_API):
            cause = "this is an Object Detection API checkpoint, whose layout Model Garden cannot read"
            fix = "Use model.weights=imagenet, or a Model Garden checkpoint such as its COCO RetinaNet on resnet50."
            raise bad_input(prefix, cause, fix)
        # Not at the top, where it would load TensorFlow before `runtime` has set it up.
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

        graph = self._reader.get_tensor(OBJECT_GRAPH) if OBJECT_GRAPH in self._shapes else b""
        self._nodes = TrackableObjectGraph.FromString(graph).nodes
        if not self._nodes or self._part("backbone") is None:
            raise bad_input(prefix, "the checkpoint has no backbone", "Give one that Model Garden wrote.")

    def _children(self, node: int | None) -> dict[str, int]:
        return {} if node is None else {child.local_name: child.node_id for child in self._nodes[node].children}

    def _part(self, name: str) -> int | None:
        """Older checkpoints hold the parts only inside `model`."""
        top = self._children(0)
        places = self._children(top.get("model")) | top
        return places.get(name, places.get(f"_{name}"))

    def _key(self, node: int) -> str | None:
        for attribute in self._nodes[node].attributes:
            if attribute.name == "VARIABLE_VALUE":
                return str(attribute.checkpoint_key)
        return None

    def _width(self, layer: int) -> int:
        return int(self._shapes[self._key(self._children(layer)["bias"])][0])

    def detector_layout(self) -> tuple[Pyramid, int] | None:
        """The pyramid and heads of a RetinaNet checkpoint, and its anchors per cell."""
        head = self._children(self._part("head"))
        decoder = self._children(self._part("decoder"))
        try:
            layers = list(self._children(head["_box_convs"]).values())
            pyramid = Pyramid(
                filters=self._width(decoder["layer_with_weights-0"]),
                head_layers=len(layers),
                head_filters=self._width(layers[0]),
                separable="depthwise_kernel" in self._children(layers[0]),
                levels=(3, 2 + len(self._children(head["_box_norms"]))),
            )
            return pyramid, self._width(head["_box_regressor"]) // 4
        except (KeyError, IndexError):
            return None  # a classifier or another kind of detector: only its backbone is of use

    def values(self, part: str, layer: Any) -> Iterator[tuple[tf.Variable, np.ndarray]]:
        """The variables of `layer`, each with the value at the same place in the checkpoint's `part`."""
        start = self._part(part)
        if start is None:
            return
        queue = [(layer, start)]
        seen = set()
        for ours, node in queue:
            if node in seen:
                continue
            seen.add(node)
            if isinstance(ours, tf.Variable):
                if key := self._key(node):
                    yield ours, self._tensor(key)
                continue
            theirs = self._children(node)
            # "layer-N" also counts layers without weights, which vary between Keras versions.
            queue += [
                (child, theirs[name])
                for name, child in tf.train.TrackableView.children(ours).items()
                if name in theirs and not name.startswith("layer-")
            ]

    def _tensor(self, key: str) -> np.ndarray:
        try:
            return np.asarray(self._reader.get_tensor(key))
        except (tf.errors.OpError, IndexError) as error:
            cause = "the checkpoint's data file is missing or damaged"
            raise bad_input(self._prefix, cause, "Fetch it again.") from error
