"""DETR's layers. Variables carry the names that they have in its weight file. Importing this loads TensorFlow."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardline.models.runtime import keras, tf

WIDTH = 256
MLP_WIDTH = 2048
NORM_EPSILON = 1e-5
LONGEST_WAVELENGTH = 10_000  # of the position encoding, in image sides

STEM_FILTERS = 64
STAGE_BLOCKS = (3, 4, 6, 3)
EXPANSION = 4  # a bottleneck block gives this many times the filters that it works with
MAP_CHANNELS = 2048

RESNET = "model.backbone.conv_encoder.model"
PROJECTION = "model.input_projection"
QUERY_POSITIONS = "model.query_position_embeddings.weight"


class _Block(NamedTuple):
    """One of the ResNet's bottleneck blocks."""

    name: str
    filters: int
    stride: int
    opens_stage: bool
    trainable: bool


def _blocks() -> Iterator[_Block]:
    for stage, count in enumerate(STAGE_BLOCKS):
        for index in range(count):
            yield _Block(
                name=f"{RESNET}.layer{stage + 1}.{index}",
                filters=STEM_FILTERS * 2**stage,
                stride=2 if stage > 0 and index == 0 else 1,
                opens_stage=index == 0,
                trainable=stage > 0,  # as in DETR's own training. The largest maps then need no gradient
            )


class DetrLayers(keras.layers.Layer):
    """Gives the ResNet's last map as level "5", and the decoder's vectors as "queries".

    Batch normalisation is frozen for good, so it is folded into the convolutions. No pixel is masked as padding.
    """

    def __init__(self, image_size: tuple[int, int], stride: int, queries: int, heads: int, depth: int) -> None:
        super().__init__()
        self._queries = queries
        self._heads = heads
        self._depth = depth
        self._grid = tuple(math.ceil(side / stride) for side in image_size)
        self.named_variables: dict[str, tf.Variable] = {}
        self._add_resnet()
        self._add_dense(PROJECTION, [1, 1, MAP_CHANNELS, WIDTH])
        self._add(QUERY_POSITIONS, [self._queries, WIDTH], keras.initializers.RandomNormal(stddev=1.0))
        for number in range(self._depth):
            self._add_transformer_layer(f"model.encoder.layers.{number}", ["self_attn"])
            self._add_transformer_layer(f"model.decoder.layers.{number}", ["self_attn", "encoder_attn"])
        self._add_layer_norm("model.decoder.layernorm")

    def _add(self, name: str, shape: list[int], initializer: object, trainable: bool = True) -> None:
        self.named_variables[name] = self.add_weight(
            name, shape, initializer=initializer, trainable=trainable, experimental_autocast=False
        )

    def _add_resnet(self) -> None:
        self._add_convolution(f"{RESNET}.conv1", f"{RESNET}.bn1", [7, 7, 3, STEM_FILTERS], trainable=False)
        channels = STEM_FILTERS
        for name, filters, _, opens_stage, trainable in _blocks():
            expanded = EXPANSION * filters
            shapes = ([1, 1, channels, filters], [3, 3, filters, filters], [1, 1, filters, expanded])
            for number, shape in enumerate(shapes, start=1):
                self._add_convolution(f"{name}.conv{number}", f"{name}.bn{number}", shape, trainable)
            if opens_stage:
                shape = [1, 1, channels, expanded]
                self._add_convolution(f"{name}.downsample.0", f"{name}.downsample.1", shape, trainable)
            channels = expanded

    def _add_convolution(self, name: str, norm: str, shape: list[int], trainable: bool) -> None:
        self._add(f"{name}.weight", shape, "lecun_uniform", trainable)
        for part, start in {"weight": "ones", "bias": "zeros", "running_mean": "zeros", "running_var": "ones"}.items():
            self._add(f"{norm}.{part}", shape[-1:], start, trainable=False)

    def _add_dense(self, name: str, shape: list[int]) -> None:
        self._add(f"{name}.weight", shape, "glorot_uniform")
        self._add(f"{name}.bias", shape[-1:], "zeros")

    def _add_layer_norm(self, name: str) -> None:
        self._add(f"{name}.weight", [WIDTH], "ones")
        self._add(f"{name}.bias", [WIDTH], "zeros")

    def _add_transformer_layer(self, layer: str, attentions: list[str]) -> None:
        for attention in attentions:
            for part in ("q_proj", "k_proj", "v_proj", "out_proj"):
                self._add_dense(f"{layer}.{attention}.{part}", [WIDTH, WIDTH])
            self._add_layer_norm(f"{layer}.{attention}_layer_norm")
        self._add_dense(f"{layer}.fc1", [WIDTH, MLP_WIDTH])
        self._add_dense(f"{layer}.fc2", [MLP_WIDTH, WIDTH])
        self._add_layer_norm(f"{layer}.final_layer_norm")

    def compute_output_shape(self, input_shape: tf.TensorShape) -> dict[str, tf.TensorShape]:
        return {
            "5": tf.TensorShape([None, *self._grid, MAP_CHANNELS]),
            "queries": tf.TensorShape([None, self._queries, WIDTH]),
        }

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        last_map = self._resnet(images)
        # One token a row: oneDNN fuses a bias and an activation only into a plain matrix product.
        cells = self._dense(PROJECTION, tf.reshape(last_map, [-1, MAP_CHANNELS]))
        positions = tf.constant(_sine_positions(*self._grid), self.compute_dtype)
        queries = self._decode(self._encode(cells, positions), positions)
        return {"5": last_map, "queries": tf.reshape(queries, [-1, self._queries, WIDTH])}

    def _resnet(self, images: tf.Tensor) -> tf.Tensor:
        maps = tf.nn.relu(self._convolve(f"{RESNET}.conv1", f"{RESNET}.bn1", images, stride=2))
        maps = tf.nn.max_pool2d(_pad(maps, 1), 3, 2, "VALID")  # the zeros never win after a ReLU
        for name, _, stride, opens_stage, _ in _blocks():
            inner = tf.nn.relu(self._convolve(f"{name}.conv1", f"{name}.bn1", maps))
            inner = tf.nn.relu(self._convolve(f"{name}.conv2", f"{name}.bn2", inner, stride))
            if opens_stage:
                maps = self._convolve(f"{name}.downsample.0", f"{name}.downsample.1", maps, stride)
            maps = tf.nn.relu(self._convolve(f"{name}.conv3", f"{name}.bn3", inner) + maps)
        return maps

    def _convolve(self, name: str, norm: str, maps: tf.Tensor, stride: int = 1) -> tf.Tensor:
        named = self.named_variables
        scale = named[f"{norm}.weight"] * tf.math.rsqrt(named[f"{norm}.running_var"] + NORM_EPSILON)
        bias = named[f"{norm}.bias"] - named[f"{norm}.running_mean"] * scale
        kernel = tf.cast(named[f"{name}.weight"] * scale, maps.dtype)
        padding = "SAME"
        if stride > 1 and kernel.shape[0] > 1:  # "SAME" would pad one side more than the weights expect
            maps = _pad(maps, kernel.shape[0] // 2)
            padding = "VALID"
        return tf.nn.bias_add(tf.nn.conv2d(maps, kernel, stride, padding), tf.cast(bias, maps.dtype))

    def _encode(self, cells: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        for number in range(self._depth):
            layer = f"model.encoder.layers.{number}"
            placed = _placed(cells, positions)
            cells = self._attend(f"{layer}.self_attn", cells, askers=placed, keys=placed, values=cells)
            cells = self._feed_forward(layer, cells)
        return cells

    def _decode(self, cells: tf.Tensor, cell_positions: tf.Tensor) -> tf.Tensor:
        placed_cells = _placed(cells, cell_positions)
        positions = tf.cast(self.named_variables[QUERY_POSITIONS], cells.dtype)
        batch = tf.shape(placed_cells)[0]
        queries = tf.zeros([batch * self._queries, WIDTH], cells.dtype)
        for number in range(self._depth):
            layer = f"model.decoder.layers.{number}"
            placed = _placed(queries, positions)
            queries = self._attend(f"{layer}.self_attn", queries, askers=placed, keys=placed, values=queries)
            placed = _placed(queries, positions)
            queries = self._attend(f"{layer}.encoder_attn", queries, askers=placed, keys=placed_cells, values=cells)
            queries = self._feed_forward(layer, queries)
        return self._layer_norm("model.decoder.layernorm", queries)

    def _attend(self, name: str, tokens: tf.Tensor, askers: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """`askers` are the `tokens` with their positions. They and the `keys` are [batch, token, WIDTH]."""
        head_width = WIDTH // self._heads

        def by_head(part: str, inputs: tf.Tensor, count: int) -> tf.Tensor:
            projected = self._dense(f"{name}.{part}", tf.reshape(inputs, [-1, WIDTH]))
            return tf.transpose(tf.reshape(projected, [-1, count, self._heads, head_width]), [0, 2, 1, 3])

        asked = by_head("q_proj", askers, askers.shape[1]) * head_width**-0.5
        weights = tf.nn.softmax(tf.matmul(asked, by_head("k_proj", keys, keys.shape[1]), transpose_b=True))
        answers = tf.transpose(weights @ by_head("v_proj", values, keys.shape[1]), [0, 2, 1, 3])
        update = self._dense(f"{name}.out_proj", tf.reshape(answers, [-1, WIDTH]))
        return tf.cast(self._layer_norm(f"{name}_layer_norm", tokens + update), tokens.dtype)

    def _feed_forward(self, layer: str, tokens: tf.Tensor) -> tf.Tensor:
        update = self._dense(f"{layer}.fc2", tf.nn.relu(self._dense(f"{layer}.fc1", tokens)))
        return tf.cast(self._layer_norm(f"{layer}.final_layer_norm", tokens + update), tokens.dtype)

    def _dense(self, name: str, rows: tf.Tensor) -> tf.Tensor:
        kernel = tf.cast(self.named_variables[f"{name}.weight"], rows.dtype)
        bias = tf.cast(self.named_variables[f"{name}.bias"], rows.dtype)
        return tf.nn.bias_add(rows @ tf.reshape(kernel, kernel.shape[-2:]), bias)

    def _layer_norm(self, name: str, tokens: tf.Tensor) -> tf.Tensor:
        """In float32."""
        tokens = tf.cast(tokens, tf.float32)
        tokens -= tf.reduce_mean(tokens, axis=-1, keepdims=True)
        tokens *= tf.math.rsqrt(tf.reduce_mean(tf.square(tokens), axis=-1, keepdims=True) + NORM_EPSILON)
        return tokens * self.named_variables[f"{name}.weight"] + self.named_variables[f"{name}.bias"]


def _pad(maps: tf.Tensor, cells: int) -> tf.Tensor:
    return tf.pad(maps, [[0, 0], [cells, cells], [cells, cells], [0, 0]])


def _placed(tokens: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """Rows of tokens as [batch, token, WIDTH], each with its position added."""
    return tf.reshape(tokens, [-1, *positions.shape]) + positions


def _sine_positions(rows: int, columns: int) -> np.ndarray:
    """[cell, WIDTH]: pairs of a sine and a cosine of ever longer waves, for a cell's row and then for its column."""
    waves = WIDTH // 4
    wavelengths = LONGEST_WAVELENGTH ** (np.arange(waves) / waves)
    places = (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns)
    angles = 2 * math.pi * places[..., None] / wavelengths
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, WIDTH).astype(np.float32)
