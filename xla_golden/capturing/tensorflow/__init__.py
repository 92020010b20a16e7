"""Watches the functions that a capture's command compiles with TensorFlow's XLA."""

import re
import sys
import traceback
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from xla_golden.capturing import calls, spool
from xla_golden.capturing.spool import LeftOut, Seen
from xla_golden.capturing.tensorflow import private

#: Keras gives all its steps this one name.
_KERAS_STEP = "one_step_on_data"
#: Its functions that call a step inside a graph.
_KERAS_LOOPS = ("multi_step_on_iterator", "multi_step_on_data", "one_step_on_data_distributed")
#: The step that each method of a model runs.
_STEPS = {
    **dict.fromkeys(("fit", "train_on_batch"), "train_step"),
    **dict.fromkeys(("evaluate", "test_on_batch"), "test_step"),
    **dict.fromkeys(("predict", "predict_on_batch"), "predict_step"),
}


@dataclass
class _Function:
    name: str
    is_compiled: bool
    #: The places and shapes in which it has been captured.
    done: set[object] = field(default_factory=set)


_functions: weakref.WeakKeyDictionary[Any, _Function] = weakref.WeakKeyDictionary()
#: By graph, the compiled functions that it calls, each with the specs of its arguments.
_nested: weakref.WeakKeyDictionary[Any, list[tuple[Any, list[Any]]]] = weakref.WeakKeyDictionary()
#: The steps that Keras' graphs have run, each with its arguments.
_steps: dict[object, tuple[Any, list[Any]]] = {}


def watch() -> None:
    private.watch(_on_call)


def _on_call(function: Any, arguments: Sequence[Any], call: Callable[[], Any]) -> Any:
    if calls.is_busy():
        return call()
    if function not in _functions:
        _functions[function] = _Function(_name(function), private.is_compiled(function))
    nested = [] if _functions[function].is_compiled else _nested.get(function.graph, [])
    if not tf.executing_eagerly():
        _follow_in_graph(function, arguments, nested)
        return call()
    results = call()
    # A variable's values are those after the call, which the program can take just as well.
    for each in ((function, list(arguments)), *nested, *map(_steps.pop, list(_steps))):
        _capture(*each)
    return results


def _name(function: Any) -> str:
    if (name := str(function.graph.name)) != _KERAS_STEP:
        return re.sub(r"^(__backward_.*)_\d+$", r"\1", name)  # without its counter
    methods = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe()))
    return next(filter(None, map(_STEPS.get, methods)), name)


def _follow_in_graph(
    function: Any, arguments: Sequence[Any], nested: list[tuple[Any, list[Any]]]
) -> None:
    """Only Keras' own graphs get an op that shows the values. Any other may be exported."""
    graphs = [tf.compat.v1.get_default_graph()]
    while (outer := getattr(graphs[-1], "outer_graph", None)) and outer.building_function:
        graphs.append(outer)

    def note(*given: Any) -> None:
        _steps.setdefault((function, _shapes(given)), (function, list(given)))

    if function.graph.name == _KERAS_STEP and getattr(graphs[-1], "name", "") in _KERAS_LOOPS:
        tf.py_function(tf.autograph.experimental.do_not_convert(note), list(arguments), [])
    elif _functions[function].is_compiled:
        nested = [(function, [tf.TensorSpec(each.shape, each.dtype) for each in arguments])]
    for graph in graphs:
        _nested.setdefault(graph, []).extend(nested)


def _shapes(arguments: Sequence[Any]) -> tuple[str, ...]:
    return tuple(str(each.shape) for each in arguments)


def _capture(function: Any, arguments: list[Any]) -> None:
    known = _functions[function]
    if not known.is_compiled and function.graph.name != _KERAS_STEP:
        return
    stem = calls.stem_of(known.name)
    if (call := (stem, _shapes(arguments))) in known.done:
        return
    known.done.add(call)
    with calls.unnoticed(stem):
        if not known.is_compiled:
            spool.log(Seen(stem, spool.digest(call), LeftOut.WITHOUT_XLA))
            return
        from xla_golden.capturing.tensorflow import program  # it imports Keras

        program.capture(stem, function, arguments)
