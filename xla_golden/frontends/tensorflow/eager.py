"""Runs a program in eager TensorFlow, with no XLA anywhere in it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from xla_golden.frontends.base import EagerRun
from xla_golden.frontends.tensorflow import private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.native import messages

_ASSERTS = ("Assert", "CheckNumerics", "CheckNumericsV2")
#: Eager TensorFlow lacks the feature, as opposed to rejecting the program's values.
_NOT_OFFERED = re.compile(
    r"No OpKernel|No registered '\w+' OpKernel|Could not find device|only supports? (the )?NHWC"
    r"|not in the list of allowed values|when eager execution is enabled|not yet supported"
    r"|[Cc]urrent implementation (only supports|does not)|not supported on CPU"
)


def run_eagerly(trace: Trace, updated: Sequence[str]) -> EagerRun:
    graph = trace.function.graph.as_graph_def()
    if ops := sorted({node.op for node in _nodes(graph) if node.op.startswith("Xla")}):
        return EagerRun(unavailable=f"{ops[0]} exists only under XLA")
    compiled = compiled_functions(graph)
    executed: set[str] = set()
    watch = private.watching_ops(lambda name, *_: executed.add(name))
    try:
        with without_graphs(), watch if compiled else contextlib.nullcontext():
            outputs = trace.run_python(updated)
    except Exception as error:
        message = trace.rename(messages.summary(error, limit=300))
        if isinstance(error, tf.errors.UnimplementedError) or _NOT_OFFERED.search(str(error)):
            return EagerRun(unavailable=f"it has no kernel for part of it ({type(error).__name__})")
        return EagerRun(raised=f"{type(error).__name__}: {message}")
    if executed & compiled:
        return EagerRun(unavailable="it calls a saved or concrete function with jit_compile=True")
    return EagerRun(outputs)


@contextlib.contextmanager
def without_graphs() -> Iterator[None]:
    """Nested `tf.function`s run as Python, which also switches their `jit_compile` off."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def dropped_asserts(trace: Trace) -> list[str]:
    """The kinds of run-time check in the program, all of which XLA leaves out."""
    graph = trace.function.graph.as_graph_def()
    return sorted({node.op for node in _nodes(graph) if node.op in _ASSERTS})


def _nodes(graph: Any) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def compiled_functions(graph: Any) -> set[str]:
    """The nested functions that are compiled with XLA, or call one that is."""
    callees = {
        function.signature.name: {
            called.name
            for node in function.node_def
            for value in node.attr.values()
            for called in (value.func, *value.list.func)
        }
        for function in graph.library.function
    }
    compiled = {
        function.signature.name
        for function in graph.library.function
        if "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b
    }
    while more := {name for name, called in callees.items() if called & compiled} - compiled:
        compiled |= more
    return compiled
