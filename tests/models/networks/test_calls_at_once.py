"""TensorFlow Serving and the Trainer's scorer call a network from several threads.

oneDNN fuses a convolution, its bias and an addition into one op, which writes over the summand. If something else still
needs the summand, the op copies it through fields that all calls share, and two calls at once can crash the process.
"""

from functools import cache

import pytest
from networks import spec_of

from shardline.models.networks.build import build_network
from shardline.models.runtime import tf

# isort: split
from tensorflow.python.eager import context

SIZE = (96, 128)


def ops_as_run(function, *inputs):
    context.enable_run_metadata()
    try:
        tf.function(function, autograph=False)(*inputs)
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    graphs = [graph.node for function in functions for graph in function.partition_graphs]
    return {op.name: op for op in max(graphs, key=len)}  # the others are of eager ops, run while it was traced


def shared_summands(ops):
    """Those of fused convolutions that another op reads, without having to finish first."""

    @cache
    def earlier(name):
        sources = {source.lstrip("^").split(":")[0] for source in ops[name].input}
        return sources.union(*(earlier(source) for source in sources if ops[source].op != "NextIteration"))

    fused = [op for op in ops.values() if "Conv2D" in op.op and b"Add" in op.attr["fused_ops"].list.s]
    if not fused:
        pytest.skip("TensorFlow fuses no additions on this processor")
    return [
        op.input[3]
        for op in fused
        if any(
            op.input[3] in other.input and other is not op and name not in earlier(op.name)
            for name, other in ops.items()
        )
    ]


def test_a_summand_of_two_convolutions_is_found():
    def twice(maps, kernels, bias):
        summand = tf.sin(maps)
        return [tf.nn.bias_add(tf.nn.conv2d(maps, kernel, 1, "SAME"), bias) + summand for kernel in kernels]

    kernels = [tf.ones([side, side, 4, 4]) for side in (1, 3)]
    assert shared_summands(ops_as_run(twice, tf.ones([1, 8, 8, 4]), kernels, tf.ones([4]))) == ["Sin", "Sin"]


@pytest.mark.parametrize(
    "name", ["dinov2-small", "dense-mobilenetv3-small", "two-stage-resnet18", "resnet18", "detr-resnet-50"]
)
def test_no_fused_convolution_has_to_copy_its_summand(name):
    network = build_network(spec_of(name=name, size=SIZE), blank_backbone=True)

    def serve(images, extents):
        return network.served(network.features(images), extents)

    assert shared_summands(ops_as_run(serve, tf.zeros([1, *SIZE, 3]), tf.ones([1, 2]))) == []
