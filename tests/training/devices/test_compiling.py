import numpy as np
import pytest

from shardline.models.runtime import keras, tf
from shardline.training.devices.compiling import compiled_by_content


def program_of(function, inputs, depthwise_as_sums=False):
    """The traced caller, and the name by which XLA knows what it calls."""
    caller = tf.function(compiled_by_content(function, depthwise_as_sums), autograph=False)
    traced = caller.get_concrete_function(inputs)
    [call] = [op for op in traced.graph.get_operations() if op.type == "StatefulPartitionedCall"]
    assert call.get_attr("_XlaMustCompile")
    return caller, call.get_attr("f").name


def counter(gain):
    """With all that TensorFlow numbers: layers, a loop, a custom gradient and captured variables."""
    layer = keras.layers.Dense(2)
    layer.build([None, 3])
    calls = tf.Variable(0.0)
    doubled = tf.custom_gradient(lambda values: (2 * values, lambda gradient: 2 * gradient))

    def count(batch):
        _, added = tf.while_loop(lambda done, _: done < 3, lambda done, total: (done + 1, total + gain), (0, 0.0))
        calls.assign_add(added)
        return {"doubled": doubled(layer(batch["values"]))}

    return count, layer, calls


def test_a_program_is_named_by_what_it_computes_and_works_on_its_own_variables():
    batch = {"values": tf.ones([1, 3])}
    names = []
    for gain in (1.0, 1.0, 2.0):
        count, layer, calls = counter(gain)
        caller, name = program_of(count, batch)
        np.testing.assert_allclose(caller(batch)["doubled"], 2 * layer(batch["values"]), rtol=1e-5)
        assert calls.numpy() == 3 * gain
        names.append(name)
    assert names[0] == names[1] != names[2]


def with_gradients(layer):
    def run(images):
        with tf.GradientTape() as tape:
            tape.watch(images)
            maps = layer(images)
            loss = tf.reduce_sum(tf.sin(tf.cast(maps, tf.float32)))
        return [maps, *tape.gradient(loss, [images, layer.depthwise_kernel])]

    return run


@pytest.mark.parametrize(
    ("layer", "options", "convolutions_left"),
    [
        ("DepthwiseConv2D", {"kernel_size": 3, "padding": "same"}, 0),
        ("DepthwiseConv2D", {"kernel_size": 5, "strides": 2, "padding": "same"}, 0),
        ("DepthwiseConv2D", {"kernel_size": (3, 2), "strides": 3}, 0),  # it never reaches the last cells
        ("DepthwiseConv2D", {"kernel_size": 3, "strides": 2, "dtype": "mixed_bfloat16"}, 0),
        ("SeparableConv2D", {"filters": 2, "kernel_size": 3, "padding": "same"}, 0),
        ("DepthwiseConv2D", {"kernel_size": 3, "depth_multiplier": 2}, 3),
    ],
)
def test_depthwise_convolutions_become_sums_with_the_same_values_and_gradients(layer, options, convolutions_left):
    images = tf.random.stateless_normal([2, 10, 9, 4], [0, 0])
    run = with_gradients(getattr(keras.layers, layer)(**options))
    expected = run(images)
    caller, _ = program_of(run, images, depthwise_as_sums=True)

    for mine, theirs in zip(caller(images), expected, strict=True):
        assert mine.dtype == theirs.dtype
        mine, theirs = (values.numpy().astype(np.float32) for values in (mine, theirs))
        np.testing.assert_allclose(mine, theirs, atol=(0.03 if "dtype" in options else 1e-5) * np.abs(theirs).max())
    program = tf.function(caller, jit_compile=True, autograph=False).experimental_get_compiler_ir(images)("hlo")
    assert program.count("_group_count=") == convolutions_left
