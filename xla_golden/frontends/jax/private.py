"""Every call of the JAX front end that is not public API. They hold on JAX 0.10 to 0.12."""

import contextlib
import copy
import hashlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast
from unittest import mock

import jax
import numpy as np
from jax._src import callback, core, debugging, effects, lib, source_info_util, xla_bridge
from jax._src.cudnn import fused_attention_stablehlo
from jax._src.interpreters import mlir
from jax._src.lax import lax, linalg
from jaxlib import _jax

from xla_golden.protos.jumps import PROBE_TARGET
from xla_golden.protos.lowered import HloText
from xla_golden.protos.raising import RAISE_TARGET

_CONSTANT = re.compile(r"^\s*(?:ROOT )?%?([\w.-]+) = .*? constant\((.*?)\)(?:, \w+=.*)?$", re.M)
geqrf_p = linalg.geqrf_p
_LAPACK = "cholesky geqrf householder_product lu ormqr svd triangular_solve tridiagonal_solve"
LAPACK_PRIMITIVES = [e for name in _LAPACK.split() if (e := getattr(linalg, f"{name}_p", None))]
#: From this version on, JAX makes ops that TensorFlow's XLA lacks, except for `jax.export`.
HAS_NEWER_OPS = jax.__version_info__ >= (0, 12)
ShardingTypeError = core.ShardingTypeError
NUMBER = core.ShapedArray((), np.float32)

#: Lowers a callback. It gets the rule's context, the operands and the function.
CallbackRule = Callable[[Any, Sequence[Any], Any], list[Any]]


def is_jitted(fn: Any) -> bool:
    return isinstance(fn, _jax.PjitFunction) and hasattr(fn, "_jit_info")


def static_arguments(jitted: Any, count: int) -> set[int | str]:
    """The positions, among `count` arguments, and the keywords that are compiled in."""
    info = jitted._jit_info
    return {*(n % count for n in info.static_argnums if -count <= n < count), *info.static_argnames}


def equinox_compiler_options(fn: Any) -> dict[str, Any]:
    """Returns those of an `eqx.filter_jit`, and nothing for any other function."""
    jitted: Any = getattr(fn, "_cached", None)
    return dict(jitted._jit_info.compiler_options_kvs) if is_jitted(jitted) else {}


def without_compiler_options(fn: Any) -> Any:
    """Returns a copy of an `eqx.filter_jit`. It is about to be inlined, so it donates nothing."""
    plain = jax.jit(fn._cached.__wrapped__, static_argnums=fn._cached._jit_info.static_argnums)
    object.__setattr__(copied := copy.copy(fn), "_cached", plain)
    return copied


def kept_arguments(lowered: Any) -> list[int]:
    """The positions of the flat arguments that the module takes. JAX drops the unused ones."""
    return sorted(lowered._lowering.compile_args["kept_var_idx"])


def is_for_local_devices(lowered: Any) -> bool:
    """False for an abstract mesh, a topology, or other hardware than there is."""
    devices = lowered._lowering._device_list
    is_real = devices is not None and not isinstance(devices[0].client, _jax.CompileOnlyPyClient)
    return is_real and devices[0].platform == jax.default_backend()


def weakly_typed(array: Any) -> Any:
    return lax._convert_element_type(array, weak_type=True)


def lower_for_the_reference(traced: Any, rules: dict[Any, Any], callback_rule: CallbackRule) -> Any:
    """Lowers for a CPU, with these rules in the place of JAX's own."""

    def call_back(context: Any, *operands: Any, **options: Any) -> list[Any]:
        return callback_rule(context, operands, options["callback"])

    calls = callback.pure_callback_p, callback.io_callback_p, debugging.debug_callback_p
    rules = rules | dict.fromkeys(calls, call_back) | {debugging.debug_print_p: lambda *_, **__: []}
    # A CPU refuses some algorithms of dots, and runs a kernel only by interpreting it.
    rules[lax.dot_general_p] = general_rule(lax.dot_general_p)
    if pallas := sys.modules.get("jax._src.pallas.pallas_call"):
        rule = general_rule(pallas.pallas_call_p)
        rules[pallas.pallas_call_p] = lambda *given, **o: rule(*given, **o | {"interpret": True})
    if fma := getattr(lax, "fma_p", None):
        rules[fma] = mlir.lower_fun(lambda a, b, c: a * b + c, multiple_results=False)
    options = mlir.LoweringParameters(tuple(rules.items()), for_export=HAS_NEWER_OPS)
    # No callback is left to be kept in order, and each such effect would add a token parameter.
    ordered, effects.ordered_effects._effect_types = effects.ordered_effects._effect_types, set()
    try:
        # The rules are ordinary JAX code, which the user's stricter settings would refuse.
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return traced.lower(lowering_platforms=("cpu",), _private_parameters=options)
    finally:
        effects.ordered_effects._effect_types = ordered


def hearing_io_callbacks(hear: Callable[[Any, Sequence[Any], Sequence[Any]], None]) -> Any:
    """Returns a context in which `hear` gets each one's function, arguments and answers."""
    call = callback.io_callback_impl

    def heard(*arguments: Any, **options: Any) -> Any:
        hear(options["callback"], arguments, answers := call(*arguments, **options))
        return answers

    return mock.patch.object(callback, "io_callback_impl", heard)


def probe(context: Any, number: int, result: Any, operands: Sequence[Any]) -> Any:
    """Lowers to the custom call at which the interpreter lets Python fill in a result."""
    blank = mlir.full_like_aval(context, 0, result)
    options = {"backend_config": str(number), "has_side_effect": not context.avals_out}
    return _custom_call(PROBE_TARGET, [blank, *operands], **options)


def raising(context: Any, exception: Callable[..., Any], operands: Sequence[Any]) -> None:
    """Lowers to the custom call that raises the exception whose number a function gives."""
    number = lowered_call(context.replace(avals_out=[NUMBER]), exception, operands)
    _custom_call(RAISE_TARGET, number, has_side_effect=True)


def _custom_call(target: str, operands: Sequence[Any], **options: Any) -> Any:
    types = [operands[0].type]
    return mlir.custom_call(
        target, result_types=types, operands=operands, api_version=1, **options
    ).result


def lowered_call(context: Any, function: Callable[..., Any], operands: Sequence[Any]) -> list[Any]:
    rule = without_shardings(mlir.lower_fun(function, multiple_results=True))
    return list(rule(context, *operands))


def without_shardings(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the rule as one that sees no mesh in its types. XLA then works the shardings out."""

    def plain_rule(context: Any, *operands: Any, **options: Any) -> Any:
        avals_in, avals_out = (
            [core.ShapedArray(each.shape, each.dtype, each.weak_type) for each in side]
            for side in (context.avals_in, context.avals_out)
        )
        plain = context.replace(avals_in=avals_in, avals_out=avals_out)
        with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
            return rule(plain, *operands, **options)

    return plain_rule


def bind(equation: Any, operands: Sequence[Any]) -> list[Any]:
    """Compiles and runs one equation of a jaxpr, in the context that it was traced in."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


def scan_operands(options: Any, operands: list[Any]) -> list[list[Any]]:
    """Returns a scan's constants, the values that it carries, and those that it scans over."""
    if "ft_in" in options:  # from JAX 0.12
        return list(map(list, options["ft_in"].update(operands).unpack()))
    constants, carried = options["num_consts"], options["num_consts"] + options["num_carry"]
    return [operands[:constants], operands[constants:carried], operands[carried:]]


def tokens_of(lowered: Any) -> int:
    """How many tokens come before the module's arguments, and before its results."""
    return len(lowered._lowering.compile_args["ordered_effects"])


def general_rule(primitive: Any) -> Any:
    """Returns its lowering rule for hardware that has none of its own."""
    return mlir._lowerings[primitive].rule


def op_with_rule(context: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    """Returns an op that has the results of the context's op, and is lowered by this rule."""
    primitive = core.Primitive(context.primitive.name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *_: context.avals_out)
    mlir.register_lowering(primitive, rule)
    return cast(Callable[..., Any], primitive.bind)


def jacobi_eigh(context: Any, matrix: Any, lower: bool, sort: bool) -> Any:
    """Lowers to the custom call that XLA expands."""
    types = [mlir.aval_to_ir_type(context.module_context, each) for each in context.avals_out]
    config = f"{int(lower)},{int(sort)},100,{np.finfo(context.avals_out[1].dtype).eps}"
    return mlir.custom_call(
        "Eigh", result_types=types, operands=[matrix], backend_config=config, api_version=1
    ).results


def computation_of(module: Any) -> Any:
    """Converts StableHLO to HLO, which keeps Shardy's shardings as attributes."""
    return _jax.mlir.mlir_module_to_xla_computation(bytecode_of(module))


def bytecode_of(module: Any) -> bytes:
    return bytes(mlir.module_to_bytecode(module))


def text_of(module: Any) -> HloText:
    """Prints one of jaxlib's HLO modules. Digests come from text, which needs no protobuf."""
    options = getattr(lib, "hlo", _jax).HloPrintOptions()
    options.print_large_constants = False
    text = str(module.to_string(options))
    if "{...}" not in text:
        return HloText(text)
    options.print_large_constants = True
    constants = _CONSTANT.findall(module.to_string(options))
    return HloText(text, {n: hashlib.sha256(v.encode()).hexdigest()[:16] for n, v in constants})


def inner_jaxprs(equation: Any) -> list[Any]:
    return list(core.jaxprs_in_params(equation.params))


def frames_of(equation: Any) -> list[Any]:
    """Where an equation of a jaxpr was traced, as (file, line), innermost first."""
    traceback = equation.source_info.traceback
    return [(frame.file_name, frame.line_num) for frame in traceback.frames] if traceback else []


@contextlib.contextmanager
def with_own_lines() -> Iterator[None]:
    """Lets the ops that are traced inside have their true lines, where JAX has set another."""
    with source_info_util.user_context(None):  # which puts the context back afterwards
        own = source_info_util.SourceInfo(None, source_info_util.current_name_stack())
        source_info_util._source_info_context.context = own
        yield


def allow_setting_cpu_devices() -> None:
    """Lets a case's file set `jax_num_cpu_devices`, to no effect, after a GPU has started."""
    xla_bridge.num_cpu_devices._parser = None


@contextlib.contextmanager
def as_on_a_cpu() -> Iterator[None]:
    """Hides the GPU from code that would choose cuDNN for it, as Keras' LSTM and attention do."""
    jax.clear_caches()  # or a function would keep the trace that it has
    with (
        mock.patch.object(jax, "default_backend", lambda: "cpu"),
        mock.patch.object(fused_attention_stablehlo, "cuda_versions", None),
    ):
        yield


def build_for_training(model: Any, batch: Any) -> None:
    """Makes the variables of a Keras model, its metrics and its optimizer, as `fit` does first."""
    model._symbolic_build(data_batch=batch)


@contextlib.contextmanager
def building_at_once() -> Iterator[None]:
    """Inside a trace, builds Keras layers as an eager call does, so `build` can set variables."""
    from keras import Layer
    from keras.src.backend.common import global_state

    original = Layer._maybe_build

    def build(layer: Any, call_spec: Any) -> None:
        scope = global_state.get_global_attribute("stateless_scope")
        global_state.set_global_attribute("stateless_scope", None)
        try:
            with jax.ensure_compile_time_eval():
                original(layer, call_spec)
        finally:
            global_state.set_global_attribute("stateless_scope", scope)

    Layer._maybe_build = build
    try:
        yield
    finally:
        Layer._maybe_build = original


def keras_name_counters() -> dict[str, int]:
    """How many names Keras has made from each stem, such as {"dense": 3}."""
    from keras.src.backend.common import global_state

    return dict(global_state.get_global_attribute("object_name_uids") or {})
