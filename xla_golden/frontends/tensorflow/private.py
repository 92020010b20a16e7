"""Every use of a private TensorFlow or Keras interface, apart from the HLO protos."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.python.autograph.core import ag_ctx, converter
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import kernels, op_callbacks, op_def_registry
from tensorflow.python.ops import handle_data_util
from tensorflow.python.util import nest


def settle_kernel_registry() -> None:
    """The first look-up copies the whole registry. It starts no thread, so a fork may follow."""
    kernels.get_registered_kernels_for_op("Identity")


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


def with_autograph(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn` as a `tf.function` would call it, without the cost of converting a wrapper too."""
    options = converter.ConversionOptions(recursive=True, optional_features=None)

    def converted(*arguments: Any, **named: Any) -> Any:
        try:
            with ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED, options):
                return autograph.converted_call(fn, arguments, named or None, options=options)
        except Exception as error:
            if hasattr(error, "ag_error_metadata"):  # it knows the user's own lines
                raise error.ag_error_metadata.to_exception(error) from None
            raise

    return converted


@contextlib.contextmanager
def inlining() -> Iterator[None]:
    """A `tf.function` becomes part of its caller's graph, and so loses its `jit_compile`."""
    original = Function.__call__
    Function.__call__ = lambda self, *a, **k: with_autograph(self.python_function)(*a, **k)
    try:
        yield
    finally:
        Function.__call__ = original


def leaves_with_paths(structure: Any) -> list[tuple[tuple[Any, ...], Any]]:
    return list(nest.flatten_with_tuple_paths(structure, expand_composites=True))


def creation_order(tensor: Any) -> int:
    return int(tensor._id)


def call_stablehlo(text: str, arguments: Sequence[Any], types: Any, shapes: Any) -> list[Any]:
    from tensorflow.compiler.tf2xla.python import xla

    # Version 4 is the last that takes text and not only bytecode.
    return list(xla.call_module(list(arguments), version=4, module=text, Tout=types, Sout=shapes))


@contextlib.contextmanager
def watching_ops(see: Callable[[str, Any, dict[str, Any], Any], None]) -> Iterator[None]:
    """Calls `see(name, inputs, attributes, outputs)` after each eager op or graph function."""

    def note(
        name: str | bytes, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        flat = list(attributes or ())
        see(tf.compat.as_str(name), inputs, dict(zip(flat[::2], flat[1::2], strict=True)), outputs)

    op_callbacks.add_op_callback(note)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(note)


def op_inputs(op_type: str, attributes: Mapping[str, Any]) -> Iterator[tuple[str, int | None]]:
    """Each argument's name, and its length if it is a list."""
    for argument in op_def_registry.get(op_type).input_arg:
        if argument.type_list_attr:
            yield argument.name, len(attributes[argument.type_list_attr])
        else:
            yield argument.name, attributes[argument.number_attr] if argument.number_attr else None


def called_graphs(op: Any) -> Iterator[Any]:
    """The graphs of the functions that an op calls, such as a loop's body."""
    for value in op.node_def.attr.values():
        for called in (value.func, *value.list.func):
            graph = op.graph
            while graph is not None and called.name and not graph._is_function(called.name):
                graph = getattr(graph, "outer_graph", None)
            if called.name and graph is not None:
                yield graph._get_function(called.name).graph


def leading_size(table: Any) -> int | None:
    """Of a tensor, or of the variable behind a resource handle."""
    shape = table.shape
    if table.dtype == tf.resource:
        described = handle_data_util.get_resource_handle_data(table).shape_and_type
        shape = tf.TensorShape(described[0].shape if described else None)
    return shape[0] if shape.rank else None


def keras_scope() -> str:
    """The path of the layer that is being called."""
    return "/".join(
        each.name for each in global_state.get_global_attribute("name_scope_stack") or ()
    )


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
