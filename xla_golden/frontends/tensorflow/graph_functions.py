"""Runs a graph function, such as a SavedModel's, as a sequence of eager ops."""

import functools
import graphlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from xla_golden.frontends.tensorflow import private
from xla_golden.frontends.tensorflow.private import OpCall


class GraphFunction:
    """A function in TensorFlow's library, found by its name."""

    def __init__(self, name: str) -> None:
        self._definition = private.function_definition(name)
        self._nodes = {node.name: node for node in self._definition.node_def}
        attributes = self._definition.attr
        self.is_compiled = "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Dispatches each op in turn, and returns the function's results."""
        signature = self._definition.signature
        values = dict(zip((each.name for each in signature.input_arg), arguments, strict=True))
        for inputs, step, outputs in self._steps:
            values.update(zip(outputs, step([values[name] for name in inputs]), strict=True))
        return [values[self._definition.ret[each.name]] for each in signature.output_arg]

    @functools.cached_property
    def _steps(self) -> list[tuple[list[str], Callable[[list[Any]], list[Any]], list[str]]]:
        """In order, the nodes that the results and side effects need: inputs, call and outputs."""
        needs: dict[str, list[str]] = {}
        pending = sorted([*self._definition.ret.values(), *self._definition.control_ret.values()])
        while pending:
            name = _producer(pending.pop())
            if name in self._nodes and name not in needs:
                needs[name] = [_producer(each) for each in self._nodes[name].input]
                pending += needs[name]
        steps = []
        for name in graphlib.TopologicalSorter(needs).static_order():
            if node := self._nodes.get(name):
                inputs = [each for each in node.input if not each.startswith("^")]
                outputs = list(private.node_outputs(node))
                steps.append((inputs, _step(node, len(outputs)), outputs))
        return steps


def _producer(reference: str) -> str:
    """The node or argument in a reference such as `add:z:0`, or `^add` for a control input."""
    return reference.removeprefix("^").partition(":")[0]


def _step(node: Any, output_count: int) -> Callable[[list[Any]], list[Any]]:
    if node.op in ("Const", "HostConst"):
        tensor = node.attr["value"].tensor
        constant = tf.io.parse_tensor(tensor.SerializeToString(), tensor.dtype)
        return lambda _: [constant]
    declared = getattr(private.op_definition(node.op), "attr", ())
    attributes = {
        each.name: _decoded(node.attr.get(each.name, each.default_value), each.type)
        for each in declared
    }
    return lambda inputs: private.dispatch(OpCall(node.op, inputs, attributes, output_count))


#: For each type of attribute, its field in an `AttrValue`, and how to make a Python value of that.
_ATTRIBUTE_TYPES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "string": ("s", bytes),
    "int": ("i", int),
    "float": ("f", float),
    "bool": ("b", bool),
    "type": ("type", tf.as_dtype),
    "shape": (
        "shape",
        lambda shape: None if shape.unknown_rank else tf.TensorShape(shape).as_list(),
    ),
    "func": ("func", lambda function: function.name),
}


def _decoded(value: Any, attribute_type: str) -> Any:
    field, convert = _ATTRIBUTE_TYPES[attribute_type.removeprefix("list(").removesuffix(")")]
    if attribute_type.startswith("list("):
        return [convert(each) for each in getattr(value.list, field)]
    return convert(getattr(value, field))


def _call(function: Any, inputs: Sequence[Any], output_count: int) -> list[Any]:
    name = tf.compat.as_str(getattr(function, "name", function))
    return private.dispatch(OpCall(name, inputs, {}, output_count))


def _run_call(op: OpCall) -> list[Any]:
    return _call(op.attributes["f"], op.inputs, op.output_count)


def _run_if(op: OpCall) -> list[Any]:
    branch = "then_branch" if tf.raw_ops.ToBool(input=op.inputs[0]) else "else_branch"
    return _call(op.attributes[branch], op.inputs[1:], op.output_count)


def _run_case(op: OpCall) -> list[Any]:
    index, branches = int(op.inputs[0]), op.attributes["branches"]
    branch = branches[index if 0 <= index < len(branches) else -1]
    return _call(branch, op.inputs[1:], op.output_count)


def _run_while(op: OpCall) -> list[Any]:
    state = list(op.inputs)
    while tf.raw_ops.ToBool(input=_call(op.attributes["cond"], state, 1)[0]):
        state = _call(op.attributes["body"], state, op.output_count)
    return state


#: How to run each op that calls functions. Its own kernel would run them as whole graphs.
CONTROL_FLOW: dict[str, Callable[[OpCall], list[Any]]] = {
    "PartitionedCall": _run_call,
    "StatefulPartitionedCall": _run_call,
    "If": _run_if,
    "StatelessIf": _run_if,
    "Case": _run_case,
    "StatelessCase": _run_case,
    "While": _run_while,
    "StatelessWhile": _run_while,
}
