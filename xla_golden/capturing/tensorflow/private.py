"""Every private call with which a capture watches TensorFlow."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction

#: Gets a concrete function and its flat arguments, and must make the call.
OnCall = Callable[[Any, Sequence[Any], Callable[[], Any]], Any]


def watch(on_call: OnCall) -> None:
    """Has it called for every call of a function, also one inside a graph."""
    call = ConcreteFunction._call_flat

    def watched_call(function: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
        # A gradient's function gets the forward one's values in the place of its own captures.
        own = all(map(operator.is_, captured_inputs, function.captured_inputs))
        given = list(tensor_inputs) if own else [*tensor_inputs, *captured_inputs]
        return on_call(function, given, lambda: call(function, tensor_inputs, captured_inputs))

    ConcreteFunction._call_flat = watched_call


def is_compiled(function: Any) -> bool:
    """Whether it has `jit_compile=True`."""
    wanted = function.function_def.attr
    return "_XlaMustCompile" in wanted and bool(wanted["_XlaMustCompile"].b)
