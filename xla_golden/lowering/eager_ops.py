"""The ops of an eager run, each as a program of its own."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from xla_golden.lowering import eager, private, sources
from xla_golden.lowering.trace import Trace
from xla_golden.numerics import dtypes
from xla_golden.values.lowered import Array

#: Ops that cannot go wrong, or whose numbers differ by design.
_UNTELLING = ("Identity", "_EagerConst", "Reshape", "Shape", "ExpandDims", "Squeeze", "Stateless")


@dataclass(frozen=True)
class EagerOp:
    type: str
    attributes: dict[str, Any]
    inputs: list[Array]
    outputs: list[Array]
    #: The Keras layer that ran it, and the user's line; either may be empty.
    layer: str
    line: str

    def function(self) -> Callable[..., Any]:
        op = getattr(tf.raw_ops, self.type)
        return lambda *tensors: tf.nest.flatten(op(**self._arguments(tensors)))

    def code(self) -> str:
        """The same call as Python, on a list `inputs`."""
        names = [_Code(f"inputs[{i}]") for i in range(len(self.inputs))]
        arguments = (f"{name}={value!r}" for name, value in self._arguments(names).items())
        return f"tf.raw_ops.{self.type}({', '.join(arguments)})"

    def _arguments(self, inputs: Sequence[Any]) -> dict[str, Any]:
        remaining, given = list(inputs), {}
        for name, count in private.op_inputs(self.type, self.attributes):
            taken = [remaining.pop(0) for _ in range(1 if count is None else count)]
            given[name] = taken[0] if count is None else taken
        accepted = inspect.signature(getattr(tf.raw_ops, self.type)).parameters
        # TensorFlow renames an argument that is a Python keyword.
        renamed = {k if k in accepted else f"{k}_": v for k, v in (given | self.attributes).items()}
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
    trace: Trace, updated: Sequence[str], root: Path
) -> tuple[list[EagerOp], Raised | None]:
    ops: list[EagerOp] = []

    def note(op_type: str, inputs: Any, attributes: dict[str, Any], outputs: Any) -> None:
        values = [*inputs, *outputs]
        if op_type.startswith(_UNTELLING) or not hasattr(tf.raw_ops, op_type) or not outputs:
            return
        if all(
            isinstance(v, tf.Tensor) and v.dtype not in (tf.resource, tf.variant, tf.string)
            for v in values
        ):
            arrays = [dtypes.plain(value.numpy()) for value in values]
            layer = trace.rename(private.keras_scope())
            line = sources.users_line(traceback.extract_stack(), root)
            count = len(inputs)
            ops.append(EagerOp(op_type, attributes, arrays[:count], arrays[count:], layer, line))

    try:
        with eager.without_graphs(), private.watching_ops(note):
            trace.run_python(updated)
    except Exception as error:
        named = str(error).partition("[Op:")[2].partition("]")[0]
        line = sources.users_line(traceback.extract_tb(error.__traceback__), root)
        return ops, Raised(named or type(error).__name__, line)
    return ops, None
