"""DINOv2's layers. Variables carry the names that `transformers` gives them. Importing this loads TensorFlow."""

import math

import numpy as np

from shardline.models.runtime import keras, tf

PATCH = 14  # pixels
TRAINED_GRID = 37  # patches along a side, in the stored position embeddings
MLP_RATIO = 4
NORM_EPSILON = 1e-6
CUBIC_SLOPE = -0.75  # PyTorch's; TensorFlow's bicubic resize has another


class VisionTransformer(keras.layers.Layer):
    """Gives the tokens of the `tapped` blocks side by side as level "4", and the last class token as "summary".

    The image is first shrunk to the `grid` of patches, given as rows and columns.
    """

    def __init__(self, grid: tuple[int, int], width: int, heads: int, depth: int, tapped: list[int]) -> None:
        super().__init__()
        self._grid = grid
        self._width = width
        self._heads = heads
        self._depth = depth
        self._tapped = tuple(tapped)
        self.named_variables: dict[str, tf.Variable] = {}
        self._add("embeddings.cls_token", [1, 1, width])
        self._add("embeddings.position_embeddings", [1, 1 + TRAINED_GRID**2, width])
        self._add_projection("embeddings.patch_embeddings.projection", [PATCH, PATCH, 3, width])
        for number in range(depth):
            self._add_block(f"encoder.layer.{number}")
        self._add_norm("layernorm")

    def _add(self, name: str, shape: list[int], initializer: str | None = None) -> None:
        self.named_variables[name] = self.add_weight(
            name, shape, initializer=initializer or keras.initializers.RandomNormal(stddev=0.02)
        )

    def _add_projection(self, name: str, shape: list[int]) -> None:
        self._add(f"{name}.weight", shape)
        self._add(f"{name}.bias", shape[-1:], "zeros")

    def _add_norm(self, name: str) -> None:
        self._add(f"{name}.weight", [self._width], "ones")
        self._add(f"{name}.bias", [self._width], "zeros")

    def _add_block(self, block: str) -> None:
        width = self._width
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            self._add_projection(f"{block}.attention.{part}", [width, width])
        self._add_projection(f"{block}.mlp.fc1", [width, MLP_RATIO * width])
        self._add_projection(f"{block}.mlp.fc2", [MLP_RATIO * width, width])
        for number in (1, 2):
            self._add_norm(f"{block}.norm{number}")
            self._add(f"{block}.layer_scale{number}.lambda1", [width], "ones")

    def variables_before(self, block: int) -> list[tf.Variable]:
        """Those of the embeddings and of the blocks before this one."""
        prefixes = ("embeddings.", *(f"encoder.layer.{number}." for number in range(block)))
        return [variable for name, variable in self.named_variables.items() if name.startswith(prefixes)]

    def _value(self, name: str, dtype: tf.DType | None = None) -> tf.Tensor:
        return tf.cast(self.named_variables[name], dtype or self.compute_dtype)

    def compute_output_shape(self, input_shape: tf.TensorShape) -> dict[str, tf.TensorShape]:
        return {
            "4": tf.TensorShape([None, *self._grid, self._width * len(self._tapped)]),
            "summary": tf.TensorShape([None, self._width]),
        }

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        rows, columns = self._grid
        return self.encode(tf.image.resize(images, (rows * PATCH, columns * PATCH)))

    def encode(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """`images` have whole patches of 14 pixels."""
        rows, columns = self._grid
        # One token a row: oneDNN fuses a bias and an activation only into a plain matrix product.
        tokens = tf.reshape(self._embed(tf.cast(images, self.compute_dtype)), [-1, self._width])
        taps = []
        for number in range(self._depth):
            tokens = self._block(f"encoder.layer.{number}", tokens)
            if number + 1 in self._tapped:
                taps.append(tf.reshape(self._normalise("layernorm", tokens), [-1, 1 + rows * columns, self._width]))
        patches = tf.concat([tap[:, 1:] for tap in taps], axis=-1)
        return {"4": tf.reshape(patches, [-1, rows, columns, patches.shape[-1]]), "summary": taps[-1][:, 0]}

    def _embed(self, images: tf.Tensor) -> tf.Tensor:
        rows, columns = self._grid
        projection = "embeddings.patch_embeddings.projection"
        patches = tf.nn.conv2d(images, self._value(f"{projection}.weight"), PATCH, "VALID")
        patches = tf.reshape(patches + self._value(f"{projection}.bias"), [-1, rows * columns, self._width])
        stored = self._value("embeddings.position_embeddings")[0]
        positions = tf.reshape(stored[1:], [TRAINED_GRID, -1])
        positions = tf.reshape(tf.cast(_bicubic(rows), stored.dtype) @ positions, [rows, TRAINED_GRID, self._width])
        positions = tf.reshape(tf.cast(_bicubic(columns), stored.dtype) @ positions, [rows * columns, self._width])
        class_token = self._value("embeddings.cls_token") + stored[0]
        return tf.concat([class_token + tf.zeros_like(patches[:, :1]), patches + positions], axis=1)

    def _block(self, block: str, tokens: tf.Tensor) -> tf.Tensor:
        attended = self._attend(f"{block}.attention", self._normalise(f"{block}.norm1", tokens))
        tokens += attended * self._value(f"{block}.layer_scale1.lambda1")
        hidden = tf.nn.gelu(self._project(f"{block}.mlp.fc1", self._normalise(f"{block}.norm2", tokens)))
        return tokens + self._project(f"{block}.mlp.fc2", hidden) * self._value(f"{block}.layer_scale2.lambda1")

    def _attend(self, name: str, tokens: tf.Tensor) -> tf.Tensor:
        head_width = self._width // self._heads

        def by_head(part: str) -> tf.Tensor:
            projected = self._project(f"{name}.attention.{part}", tokens)
            projected = tf.reshape(projected, [-1, 1 + math.prod(self._grid), self._heads, head_width])
            return tf.transpose(projected, [0, 2, 1, 3])

        scores = tf.matmul(by_head("query") * head_width**-0.5, by_head("key"), transpose_b=True)
        attended = tf.transpose(tf.nn.softmax(scores) @ by_head("value"), [0, 2, 1, 3])
        return self._project(f"{name}.output.dense", tf.reshape(attended, [-1, self._width]))

    def _project(self, name: str, tokens: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tokens @ self._value(f"{name}.weight"), self._value(f"{name}.bias"))

    def _normalise(self, name: str, tokens: tf.Tensor) -> tf.Tensor:
        """With a list of axes and a division by the root, which OpenVINO recognises and runs as one op."""
        values = tf.cast(tokens, tf.float32)  # a few tokens are hundreds of times larger than the rest
        centred = values - tf.reduce_mean(values, axis=[-1], keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=[-1], keepdims=True)
        normalised = tf.cast(centred / tf.sqrt(variance + NORM_EPSILON), tokens.dtype)
        return normalised * self._value(f"{name}.weight") + self._value(f"{name}.bias")


def _bicubic(size: int) -> np.ndarray:
    """The matrix that resamples TRAINED_GRID values to `size`."""
    matrix = np.zeros((size, TRAINED_GRID), np.float32)
    for row in range(size):
        source = (row + 0.5) * TRAINED_GRID / size - 0.5
        for neighbour in range(math.floor(source) - 1, math.floor(source) + 3):
            matrix[row, min(max(neighbour, 0), TRAINED_GRID - 1)] += _cubic_weight(abs(source - neighbour))
    return matrix


def _cubic_weight(distance: float) -> float:
    if distance <= 1:
        return (CUBIC_SLOPE + 2) * distance**3 - (CUBIC_SLOPE + 3) * distance**2 + 1
    return CUBIC_SLOPE * (distance**3 - 5 * distance**2 + 8 * distance - 4)
