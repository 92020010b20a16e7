"""Every use of a private TensorFlow or Keras interface, apart from the HLO protos."""

import contextlib
import hashlib
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.core.framework import function_pb2
from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.core import ag_ctx, converter
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.eager import context, core, execute, record
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import kernels, op_callbacks, op_def_library, op_def_registry
from tensorflow.python.ops import handle_data_util
from tensorflow.python.util import nest

_EXECUTE = pywrap_tfe.TFE_Py_Execute


@dataclass(frozen=True)
class OpCall:
    """One eager call of an op, or of a graph function, whose name is then the `type`."""

    type: str
    inputs: Sequence[Any]
    attributes: Mapping[str, Any]
    output_count: int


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


def without_tapes() -> Any:
    """Returns a context whose ops no `tf.GradientTape` sees."""
    return record.stop_recording()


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


def variables_with_paths(module: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Returns the variables of a `tf.Module`, each with the attributes that lead to it."""
    with contextlib.suppress(ValueError):  # it has a dict whose keys cannot be sorted
        return list(module._flatten(predicate=lambda v: isinstance(v, tf.Variable), with_path=True))
    return []


def variable_of(keras_variable: Any) -> Any:
    """Returns TensorFlow's own variable, whatever scope is open. None if it is not made yet."""
    return keras_variable._value


def creation_order(tensor: Any) -> int:
    return int(tensor._id)


def printed_mlir(content: str | bytes) -> str | None:
    """Returns MLIR text or bytecode as MLIR prints it; None if TensorFlow's parser refuses it."""
    from tensorflow.compiler.mlir.stablehlo import stablehlo
    from tensorflow.python import _pywrap_mlir

    if isinstance(content, bytes):
        with contextlib.suppress(ValueError):  # it is not in StableHLO's versioned dialect
            content = stablehlo.deserialize_portable_artifact_str(content)
    try:
        return str(_pywrap_mlir.ExperimentalRunPassPipeline(content, "", False))
    except (tf.errors.OpError, UnicodeDecodeError):
        return None


def call_stablehlo(
    module: str | bytes, arguments: Sequence[Any], types: Any, shapes: Any, **options: Any
) -> list[Any]:
    from tensorflow.compiler.tf2xla.python import xla

    # Version 4 is the last that takes text and not only bytecode.
    options = {"version": 4, "module": module, "Tout": types, "Sout": shapes, **options}
    return list(xla.call_module(list(arguments), **options))


@contextlib.contextmanager
def watching_ops(see: Callable[[str, Any, dict[str, Any], Any], None]) -> Iterator[None]:
    """Calls `see(name, inputs, attributes, outputs)` after each eager op or graph function."""

    def note(
        name: str | bytes, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        see(tf.compat.as_str(name), inputs, _paired(attributes), outputs)

    op_callbacks.add_op_callback(note)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(note)


@contextlib.contextmanager
def intercepting_ops(
    run: Callable[[OpCall], list[Any]], wanted: Callable[[str, Exception | None], bool]
) -> Iterator[None]:
    """Has `run` execute eager ops and graph functions in place of TensorFlow.

    TensorFlow runs most ops on a fast path, which `run` does not see. An op leaves that path if
    `wanted(op_type, None)` is true, or if it fails there and `wanted(op_type, error)` is true.
    Gradient tapes and `watching_ops` record whatever `run` returns.
    """
    originals = pywrap_tfe.TFE_Py_FastPathExecute, pywrap_tfe.TFE_Py_Execute

    def fast(eager_context: Any, op_type: str, *arguments: Any) -> Any:
        if not wanted(op_type, None):
            try:
                return originals[0](eager_context, op_type, *arguments)
            except core._NotOkStatusException as status:
                if not wanted(op_type, core._status_to_exception(status)):
                    raise
        raise core._FallbackException

    def slow(_handle: Any, _device: str, name: Any, inputs: Any, flat: Any, count: int) -> Any:
        return run(OpCall(tf.compat.as_str(name), inputs, _paired(flat), count))

    pywrap_tfe.TFE_Py_FastPathExecute, pywrap_tfe.TFE_Py_Execute = fast, slow
    try:
        yield
    finally:
        pywrap_tfe.TFE_Py_FastPathExecute, pywrap_tfe.TFE_Py_Execute = originals


def dispatch(op: OpCall) -> list[Any]:
    """Runs an op as TensorFlow's own wrappers do, so that it is intercepted and watched."""
    flat = _flattened(op.attributes)
    return list(execute.execute(op.type, op.output_count, op.inputs, flat, context.context()))


def run_kernel(op: OpCall) -> list[Any]:
    """Runs an op or a graph function in TensorFlow's runtime, bypassing `intercepting_ops`."""
    eager, flat = context.context(), _flattened(op.attributes)
    try:
        return list(
            _EXECUTE(eager._handle, eager.device_name, op.type, op.inputs, flat, op.output_count)
        )
    except core._NotOkStatusException as status:
        raise core._status_to_exception(status) from None


@contextlib.contextmanager
def compiling_ops() -> Iterator[Callable[[OpCall], OpCall]]:
    """Gives a function that turns an op into a call of a `jit_compile=True` function of its own.

    TensorFlow finds the inputs that XLA needs as constants, and compiles for each of their values.
    """
    with contextlib.ExitStack() as registered:

        def compiled(op: OpCall) -> OpCall:
            function, eager = _compiled_function_of(op), context.context()
            name = function.signature.name
            if not eager.has_function(name):
                eager.add_function_def(function)
                registered.callback(eager.remove_function, name)
            return OpCall(name, op.inputs, {}, op.output_count)

        yield compiled


def _compiled_function_of(op: OpCall) -> Any:
    function = function_pb2.FunctionDef(control_ret={"op": "op"})
    function.attr["_XlaMustCompile"].b = True
    signature, node = function.signature, function.node_def.add(name="op", op=op.type)
    signature.is_stateful = op_definition(op.type).is_stateful
    signature.control_output.append("op")
    for declared in op_definition(op.type).attr:
        if declared.name in op.attributes:
            value = op.attributes[declared.name]
            if "func" in declared.type:
                value = tf.nest.map_structure(lambda each: getattr(each, "name", each), value)
            encoded = op_def_library.value_to_attr_value(value, declared.type, declared.name)
            node.attr[declared.name].CopyFrom(encoded)
    for i, tensor in enumerate(op.inputs):
        signature.input_arg.add(name=f"input_{i}", type=tensor.dtype.as_datatype_enum)
        node.input.append(f"input_{i}")
    for i, (name, dtype) in enumerate(node_outputs(node).items()):
        signature.output_arg.add(name=f"output_{i}", type=dtype)
        function.ret[f"output_{i}"] = name
    # XLA caches executables by the function's name, so the name must follow from the content.
    digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
    signature.name = f"{op.type}_alone_{digest[:16]}"
    return function


def _paired(flat: Sequence[Any] | None) -> dict[str, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True)) if flat else {}


def _flattened(attributes: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(each for pair in attributes.items() for each in pair)


def op_definition(op_type: str) -> Any:
    """The `OpDef` of an op, or None if this is the name of a graph function."""
    return op_def_registry.get(op_type)


def function_definition(name: str) -> Any:
    """The `FunctionDef` of a traced or loaded function."""
    return context.context().get_function_def(name)


def node_outputs(node: Any) -> dict[str, int]:
    """The dtype of each output of a function's node, under the name that other nodes use for it."""
    definition = op_definition(node.op) or function_definition(node.op).signature
    values = {each.name: each.default_value for each in definition.attr} | dict(node.attr)
    outputs: dict[str, int] = {}
    for output in definition.output_arg:
        if output.type_list_attr:
            types = values[output.type_list_attr].list.type
        else:
            count = values[output.number_attr].i if output.number_attr else 1
            types = [output.type or values[output.type_attr].type] * count
        outputs |= {f"{node.name}:{output.name}:{i}": each for i, each in enumerate(types)}
    return outputs


def has_kernel(op: OpCall, device_type: str = "CPU") -> bool:
    """Whether the kernel registry holds a kernel for this op with these attributes."""

    def allows(constraint: Any) -> bool:
        given = tf.nest.flatten(op.attributes.get(constraint.name, []))
        allowed = constraint.allowed_values.list
        if allowed.type:
            return all(tf.as_dtype(each).as_datatype_enum in allowed.type for each in given)
        values = (tf.compat.as_bytes(each) if isinstance(each, str) else each for each in given)
        return all(each in (*allowed.s, *allowed.i, *allowed.b) for each in values)

    return any(
        kernel.device_type in (device_type, "DEFAULT")
        and not kernel.label
        and all(map(allows, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(op.type).kernel
    )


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


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """Makes Keras' LSTM and GRU build their loops, as they do where there is no GPU.

    Wherever one is visible, they would choose a cuDNN op that XLA cannot compile.
    """
    # In some versions of Keras, a function of the same name hides the module.
    rnn: Any = importlib.import_module("keras.src.backend.tensorflow.rnn")
    original, rnn._is_gpu_available = rnn._is_gpu_available, lambda: False
    try:
        yield
    finally:
        rnn._is_gpu_available = original


def limit_gpu_memory(fraction: float) -> None:
    """Bounds this process's share of each card. The public way needs a size in megabytes."""
    options = tf.compat.v1.GPUOptions(per_process_gpu_memory_fraction=fraction)
    context.context()._config = tf.compat.v1.ConfigProto(gpu_options=options)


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
