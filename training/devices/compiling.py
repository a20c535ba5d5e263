"""Compile a function with XLA so that another process, or a later trial, finds the program again.

XLA knows a program by the names in it too, and TensorFlow numbers those by all that the process has done before. So
here each op is named after its place, and each function after its content.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from shardline.models.runtime import tf
from shardline.training.devices.depthwise import as_sums

# isort: split
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.python.eager import context

NAMING_ATTRIBUTES = ("_class", "_gradient_op_type", "_user_specified_name")  # XLA needs none of them


def compiled_by_content(function: Callable[[Any], Any], depthwise_as_sums: bool) -> Callable[[Any], Any]:
    """Like `tf.function(function, jit_compile=True)`, to be called inside another `tf.function`."""
    traced = tf.function(function, jit_compile=True, autograph=False)

    @cache
    def name_of(concrete: Any) -> str:
        return _register(concrete, depthwise_as_sums)

    def call(inputs: Any) -> Any:
        concrete = traced.get_concrete_function(inputs)
        arguments = [*tf.nest.flatten(inputs), *concrete.captured_inputs]
        outputs = tf.raw_ops.StatefulPartitionedCall(
            args=arguments, Tout=[output.dtype for output in concrete.outputs], f=name_of(concrete)
        )
        outputs[0].op._set_attr("_XlaMustCompile", tf.compat.v1.AttrValue(b=True))
        for output, traced_output in zip(outputs, concrete.outputs, strict=True):
            output.set_shape(traced_output.shape)
        return tf.nest.pack_sequence_as(concrete.structured_outputs, outputs)

    return call


def _register(concrete: Any, depthwise_as_sums: bool) -> str:
    """Give TensorFlow a renamed copy of the function, and of those that it calls. Returns its name."""

    @cache
    def register(name: str) -> str:
        definition = FunctionDef()
        definition.CopyFrom(context.get_function_def(name))
        for node in definition.node_def:
            if depthwise_as_sums and name == concrete.name.decode():
                _call_sums(node, concrete.graph)
            for attribute in node.attr.values():
                for callee in [attribute.func] if attribute.HasField("func") else attribute.list.func:
                    callee.name = register(callee.name)
        _name_by_place(definition)
        definition.signature.name = ""
        digest = hashlib.sha256(definition.SerializeToString(deterministic=True)).hexdigest()
        definition.signature.name = f"program_{digest[:32]}"
        if not context.context().has_function(definition.signature.name):
            context.context().add_function_def(definition)
        return str(definition.signature.name)

    return register(concrete.name.decode())


def _call_sums(node: Any, graph: tf.Graph) -> None:
    """A call has the same inputs and the same name for its output as the convolution whose place it takes."""
    if node.op.startswith("DepthwiseConv2dNative") and (sums := as_sums(op := graph.get_operation_by_name(node.name))):
        node.op = "PartitionedCall"
        node.ClearField("attr")
        node.attr["Tin"].list.type.extend(tensor.dtype.as_datatype_enum for tensor in op.inputs)
        node.attr["Tout"].list.type.append(op.outputs[0].dtype.as_datatype_enum)
        node.attr["f"].func.name = sums.name


def _name_by_place(definition: FunctionDef) -> None:
    signature = definition.signature
    named = [*signature.input_arg, *definition.node_def]
    names = {each.name: f"n{place}" for place, each in enumerate(named)}

    def renamed(references: Iterable[str]) -> list[str]:
        """A reference is `node:output:0` or `argument` for a value, and `^node` for an op that has to come first."""
        parts = [reference.partition(":") for reference in references]
        values = [names[name] + colon + output for name, colon, output in parts if not name.startswith("^")]
        return values + sorted(f"^{names[name[1:]]}" for name, _, _ in parts if name.startswith("^"))

    for each in named:
        each.name = names[each.name]
    for node in definition.node_def:
        node.input[:] = renamed(node.input)
        node.ClearField("device")  # so that all replicas share the program
        node.ClearField("experimental_debug_info")
    for holder in [*definition.node_def, *definition.arg_attr.values()]:
        for attribute in NAMING_ATTRIBUTES:
            holder.attr.pop(attribute, None)

    results = renamed(definition.ret[output.name] for output in signature.output_arg)
    definition.ClearField("ret")
    for place, (output, result) in enumerate(zip(signature.output_arg, results, strict=True)):
        output.name = f"result{place}"
        definition.ret[output.name] = result
    signature.control_output[:] = sorted(names[name] for name in definition.control_ret.values())
    definition.ClearField("control_ret")
    definition.control_ret.update({name: name for name in signature.control_output})
