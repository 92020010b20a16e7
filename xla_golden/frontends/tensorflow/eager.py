"""Runs a program op by op with TensorFlow's eager kernels, for an answer that is not XLA's."""

import contextlib
import itertools
import re
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from xla_golden.frontends.base import EagerRun, Interpret
from xla_golden.frontends.tensorflow import op_runner, private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.native import messages
from xla_golden.numerics.dtypes import Arrays

_ASSERTS = ("Assert", "CheckNumerics", "CheckNumericsV2")
_LIBRARIES = re.compile("/ops/(image_ops|numpy_ops|linalg|signal|ragged|nn_|math_ops|sparse_ops)")


def run_eagerly(
    trace: Trace, updated: Sequence[str], interpret: Interpret | None = None
) -> EagerRun:
    """Runs the program's Python eagerly, or its traced graph if the Python works only in a graph.

    The `updated` variables are outputs too.
    """
    outputs, raised = None, ""
    with op_by_op(trace, interpret) as runner:
        try:
            outputs = _outputs(trace, updated)
        except Exception as error:
            raised = f"{type(error).__name__}: {trace.rename(messages.summary(error, limit=300))}"
    if runner.unavailable:
        return EagerRun(unavailable=runner.unavailable)
    borrowed = tuple(sorted(runner.borrowed))
    return EagerRun(outputs, raised, borrowed=borrowed, calls_compiled=runner.calls_compiled)


def _outputs(trace: Trace, updated: Sequence[str]) -> Arrays:
    try:
        return trace.run_python(updated)
    except Exception as error:
        if not needs_graph(error):
            raise
    return trace.run_compiled(updated)  # inside `op_by_op`, this compiles nothing


@contextlib.contextmanager
def op_by_op(trace: Trace, interpret: Interpret | None = None) -> Iterator[op_runner.OpRunner]:
    """Makes every function run one op at a time, with XLA only for the ops that need it."""
    with without_graphs(), _whole_tracebacks(), op_runner.installed(trace, interpret) as runner:
        yield runner


def needs_graph(error: BaseException) -> bool:
    """Whether TensorFlow's own Python refused to work eagerly, as `tf.gradients` does."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    raiser = frames[-1].f_globals.get("__name__", "") if frames else ""
    if raiser.startswith("tensorflow.") and not isinstance(error, tf.errors.OpError):
        return "eager" in str(error).lower().replace("eagertensor", "")
    # A Keras layer replaces the exception with a copy that has lost TensorFlow's frames.
    original = error.__context__
    return original is not None and type(original) is type(error) and needs_graph(original)


@contextlib.contextmanager
def _whole_tracebacks() -> Iterator[None]:
    """Keeps TensorFlow's own frames in tracebacks, so that they show who raised an exception."""
    filtering = tf.debugging.is_traceback_filtering_enabled()
    tf.debugging.disable_traceback_filtering()
    try:
        yield
    finally:
        if filtering:
            tf.debugging.enable_traceback_filtering()


@contextlib.contextmanager
def without_graphs() -> Iterator[None]:
    """Nested `tf.function`s run as Python, which also switches their `jit_compile` off."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def dropped_asserts(trace: Trace, own_only: bool = False) -> list[str]:
    """The kinds of run-time check in the program, all of which XLA leaves out.

    `own_only` leaves out those with which a function of TensorFlow's checks its arguments.
    """
    if own_only:
        found = _assert_ops(trace.function.graph)
        return sorted({op.type for op in found if not _is_tensorflows(op)})
    graph = trace.function.graph.as_graph_def()
    return sorted({node.op for node in _nodes(graph) if node.op in _ASSERTS})


def _nodes(graph: Any) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _assert_ops(graph: Any) -> Iterator[Any]:
    for op in graph.get_operations():
        if op.type in _ASSERTS:
            yield op
        for called in private.called_graphs(op):
            yield from _assert_ops(called)


def _is_tensorflows(op: Any) -> bool:
    """Whether an op was made inside one of TensorFlow's libraries, such as `tf.image`."""
    files = (frame.filename for frame in reversed(list(op.traceback)))
    inside = itertools.takewhile(lambda file: "/tensorflow/python/" in file, files)
    return any(_LIBRARIES.search(file) for file in inside)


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
