"""Join ONNX graphs. An output feeds every later input of the same name."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 18
IR_VERSION = 8  # the oldest that has this opset, so that older runtimes read the file


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="shardline")


def rename(graph: onnx.GraphProto, scope: str, public_names: Mapping[str, str]) -> None:
    """Give the tensors in `public_names` their new names, and put all others under `scope`."""

    def new_name(name: str) -> str:
        if not name:  # an optional input that is left out
            return name
        return public_names.get(name, f"{scope}/{name}")

    del graph.value_info[:]
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = new_name(value.name)
    for number, node in enumerate(graph.node):
        node.name = f"{scope}/{node.op_type}_{number}"
        node.input[:] = map(new_name, node.input)
        node.output[:] = map(new_name, node.output)


def chain(
    graphs: Sequence[onnx.GraphProto], inputs: Iterable[onnx.ValueInfoProto], outputs: Iterable[onnx.ValueInfoProto]
) -> onnx.GraphProto:
    nodes = [node for graph in graphs for node in graph.node]
    constants = [constant for graph in graphs for constant in graph.initializer]
    return helper.make_graph(nodes, graphs[-1].name, list(inputs), list(outputs), constants)


def repeat(graphs: Sequence[onnx.GraphProto], times: str, counter: str, stacked: Mapping[str, str]) -> onnx.GraphProto:
    """A loop that runs `graphs` with the int64 `counter` going from 0 up to the tensor `times`.

    `stacked` names outputs of the last graph, and for each the loop's output that holds its values of all rounds.
    """
    always = numpy_helper.from_array(np.array(True), f"{counter}/always")
    go_on = helper.make_tensor_value_info(f"{counter}/go_on", TensorProto.BOOL, [])
    still_go_on = helper.make_tensor_value_info(f"{counter}/still_go_on", TensorProto.BOOL, [])
    results = {output.name: output for output in graphs[-1].output}
    body = chain(
        graphs,
        inputs=[helper.make_tensor_value_info(counter, TensorProto.INT64, []), go_on],
        outputs=[still_go_on, *(results[name] for name in stacked)],
    )
    body.node.append(helper.make_node("Identity", [go_on.name], [still_go_on.name]))
    loop = helper.make_node("Loop", [times, always.name], list(stacked.values()), f"{counter}/loop", body=body)
    return helper.make_graph([loop], counter, [], [], [always])
