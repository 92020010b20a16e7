"""The ops of an eager run, each as a program of its own."""

import functools
import inspect
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from xla_golden.cases.importing import users_line
from xla_golden.frontends.base import EagerOp
from xla_golden.frontends.tensorflow import eager, private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics import dtypes

#: Ops that cannot go wrong, or whose numbers come from XLA in the eager run too.
_UNTELLING = ("Identity", "_EagerConst", "Reshape", "Shape", "ExpandDims", "Squeeze", "Stateless")


def _call(op_type: str, attributes: dict[str, Any], *tensors: Any) -> Any:
    return tf.nest.flatten(getattr(tf.raw_ops, op_type)(**_arguments(op_type, attributes, tensors)))


def _code(op_type: str, attributes: dict[str, Any], count: int) -> str:
    names = [_Code(f"inputs[{i}]") for i in range(count)]
    pairs = (f"{name}={value!r}" for name, value in _arguments(op_type, attributes, names).items())
    return f"tf.raw_ops.{op_type}({', '.join(pairs)})"


def _arguments(op_type: str, attributes: dict[str, Any], inputs: Sequence[Any]) -> dict[str, Any]:
    remaining, given = list(inputs), {}
    for name, count in private.op_inputs(op_type, attributes):
        taken = [remaining.pop(0) for _ in range(1 if count is None else count)]
        given[name] = taken[0] if count is None else taken
    accepted = inspect.signature(getattr(tf.raw_ops, op_type)).parameters
    # TensorFlow renames an argument that is a Python keyword.
    renamed = {k if k in accepted else f"{k}_": v for k, v in (given | attributes).items()}
    return {name: value for name, value in renamed.items() if name in accepted}


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Raised:
    """The op at which an eager run stopped."""

    type: str
    line: str


def eager_ops(
    trace: Trace, outputs: Sequence[str], root: Path
) -> tuple[list[EagerOp], Raised | None]:
    """In the order of running, the ops that these outputs depend on; none if the run raises."""
    steps: list[tuple[list[Any], list[Any], EagerOp | None]] = []

    def note(op_type: str, inputs: Any, attributes: dict[str, Any], results: Any) -> None:
        read, made = list(inputs), list(results or ())
        # An op without results is there to write to a variable.
        written = made or [each for each in read if getattr(each, "dtype", None) == tf.resource]
        op = None
        telling = hasattr(tf.raw_ops, op_type) and not op_type.startswith(_UNTELLING)
        if telling and made and all(map(_is_numbers, [*read, *made])):
            given, got = ([dtypes.plain(each.numpy()) for each in side] for side in (read, made))
            line = users_line(traceback.extract_stack(), root)
            call, layer = functools.partial(_call, op_type, attributes), private.keras_scope()
            code = functools.partial(_code, op_type, attributes, len(given))
            op = EagerOp(op_type, call, given, got, trace.rename(layer), line, code)
        steps.append((read, written, op))

    try:
        with eager.op_by_op(trace), private.watching_ops(note):
            try:
                returned = trace.python_tensors()
            except Exception as error:
                if not eager.needs_graph(error):
                    raise
                steps.clear()
                returned = _graph_tensors(trace)
    except Exception as error:
        named = str(error).partition("[Op:")[2].partition("]")[0]
        line = users_line(traceback.extract_tb(error.__traceback__), root)
        return [], Raised(named or type(error).__name__, line)
    returned |= {name: variable.handle for name, variable in trace.variables.items()}
    needed, ops = {id(returned[name]) for name in outputs if name in returned}, []
    for read, written, op in reversed(steps):
        if not needed.isdisjoint(map(id, written)):
            needed.update(map(id, read))
            ops += [op] if op else []
    return ops[::-1], None


def _graph_tensors(trace: Trace) -> dict[str, Any]:
    """Calls the program's traced graph, and names its outputs."""
    trace.prepare(list(trace.variables))
    with tf.device(trace.device):
        returned = private.call(trace.function, trace.arguments, trace.captures)
    tensors = [leaf for _, leaf in private.leaves_with_paths(returned) if leaf is not None]
    return dict(zip(trace.output_names, tensors, strict=True))


def _is_numbers(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype not in (tf.resource, tf.variant, tf.string)
