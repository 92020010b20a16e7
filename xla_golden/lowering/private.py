"""Every use of a private TensorFlow or Keras interface, apart from the HLO protos."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks
from tensorflow.python.util import nest


def compiler_ir(
    function: Any, arguments: Sequence[Any], captures: Sequence[Any], device: str, stage: str
) -> bytes:
    """`experimental_get_compiler_ir` for a concrete function, with its captures replaced."""
    return bytes(
        context.context().get_compiler_ir(
            device_name=device,
            platform_name=None,
            function_name=function.name,
            flat_args=list(arguments),
            captured_inputs=list(captures),
            stage=stage,
        )
    )


def call(function: Any, arguments: Sequence[Any], captures: Sequence[Any]) -> Any:
    """Calls a concrete function, with its captures replaced."""
    return function._call_flat(list(arguments), list(captures))


def leaves_with_paths(structure: Any) -> list[tuple[tuple[Any, ...], Any]]:
    return list(nest.flatten_with_tuple_paths(structure, expand_composites=True))


def creation_order(tensor: Any) -> int:
    return int(tensor._id)


@contextlib.contextmanager
def executed_ops() -> Iterator[set[str]]:
    """Collects the names of the ops and graph functions that run eagerly meanwhile."""
    names: set[str] = set()

    def note(op_type: str | bytes, *_: Any, **__: Any) -> None:
        names.add(tf.compat.as_str(op_type))

    op_callbacks.add_op_callback(note)
    try:
        yield names
    finally:
        op_callbacks.remove_op_callback(note)


def keras_name_counters() -> Mapping[str, int]:
    """How many names Keras has made from each stem, such as {"dense": 3}."""
    return dict(global_state.get_global_attribute("object_name_uids") or {})


@contextlib.contextmanager
def exact_layer_scopes() -> Iterator[set[str]]:
    """Makes op names start with their layers' true names, and collects those.

    Keras opens a layer's scope twice, so TensorFlow would file the ops of `dense` under `dense_1`.
    """
    seen: set[str] = set()
    scope_class = keras.name_scope
    original = scope_class.__init__

    @contextlib.contextmanager
    def reenter(name: str) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if tf.executing_eagerly():
                stack.enter_context(tf.name_scope(name))
            else:
                graph = tf.compat.v1.get_default_graph()
                path = "/".join(filter(None, (graph.get_name_scope(), name)))
                stack.enter_context(graph.name_scope(f"{path}/"))
            yield

    def initialize(self: Any, name: str, **options: Any) -> None:
        original(self, name, **options)
        seen.add(name)
        self._tf_name_scope = reenter(name)

    scope_class.__init__ = initialize
    try:
        yield seen
    finally:
        scope_class.__init__ = original
