"""Every call of the JAX front end that is not public API. They hold on JAX 0.10 to 0.12."""

import contextlib
import copy
import functools
import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import callback, core, debugging, effects, lib
from jax._src.interpreters import mlir
from jax._src.lax import lax, linalg
from jax.extend.mlir.dialects import stablehlo
from jaxlib import _jax

from xla_golden.frontends.jax import jacobi
from xla_golden.protos.jumps import PROBE_TARGET
from xla_golden.protos.lowered import HloText

_CONSTANT = re.compile(r"^\s*(?:ROOT )?%?([\w.-]+) = .*? constant\((.*?)\)(?:, \w+=.*)?$", re.M)
_JACOBI = linalg.EighImplementation.JACOBI
_LINEAR_ALGEBRA = (
    *("cholesky", "householder_product", "lu", "triangular_solve", "tridiagonal_solve"),
    "geqrf",
)
#: The StableHLO of the newest TensorFlow, whose interpreter must know every op.
_REFERENCE_VERSION = "1.20.0"

#: Lowers a callback that has results. It gets the rule's context, the operands and the function.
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


def weakly_typed(array: Any) -> Any:
    return lax._convert_element_type(array, weak_type=True)


def lower_for_the_reference(traced: Any, callback_rule: CallbackRule, older_ops: bool) -> Any:
    """Lowers for a CPU, with linear algebra as HLO, the way that JAX does it without LAPACK.

    With `older_ops` it lowers as `jax.export` does, for compilers that trail JAX's own.
    """

    def call_back(context: Any, *operands: Any, **options: Any) -> list[Any]:
        return callback_rule(context, operands, options["callback"]) if context.avals_out else []

    primitives = (getattr(linalg, f"{name}_p") for name in _LINEAR_ALGEBRA)
    rules = {each: mlir._lowerings[each].rule for each in primitives} | {
        linalg.eigh_p: _eigh,
        linalg.svd_p: _svd,
    }
    rules |= dict.fromkeys((callback.pure_callback_p, callback.io_callback_p), call_back)
    rules |= dict.fromkeys((debugging.debug_callback_p, debugging.debug_print_p), call_back)
    if fma := getattr(lax, "fma_p", None):
        rules[fma] = mlir.lower_fun(lambda a, b, c: a * b + c, multiple_results=False)
    options = mlir.LoweringParameters(tuple(rules.items()), for_export=older_ops)
    # No callback is left to be kept in order, and each such effect would add a token parameter.
    ordered, effects.ordered_effects._effect_types = effects.ordered_effects._effect_types, set()
    try:
        return traced.lower(lowering_platforms=("cpu",), _private_parameters=options)
    finally:
        effects.ordered_effects._effect_types = ordered


def has_newer_ops(lowered: Any) -> bool:
    """Whether the module cannot be written in the StableHLO that the reference knows."""
    version = stablehlo.get_smaller_version(_REFERENCE_VERSION, stablehlo.get_current_version())
    try:
        module = mlir.module_to_bytecode(lowered.compiler_ir())
        _jax.mlir.serialize_portable_artifact(module, version, True)
    except jax.errors.JaxRuntimeError:
        return True
    return False


def probe(context: Any, number: int, result: Any, operands: Sequence[Any]) -> Any:
    """Lowers to the custom call at which the interpreter lets Python fill in a result."""
    blank = mlir.full_like_aval(context, 0, result)
    return mlir.custom_call(
        PROBE_TARGET,
        result_types=[blank.type],
        operands=[blank, *operands],
        backend_config=str(number),
        api_version=1,
    ).result


def lowered_call(context: Any, function: Callable[..., Any], operands: Sequence[Any]) -> list[Any]:
    return list(mlir.lower_fun(function, multiple_results=True)(context, *operands))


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


def _svd(context: Any, matrix: Any, **options: Any) -> Any:
    """In 64 bits, JAX's own method loses two digits more than LAPACK."""
    is_wide = context.avals_out[0].dtype == "float64" and options["subset_by_index"] is None
    if not is_wide or not math.prod(context.avals_in[0].shape):
        return mlir._lowerings[linalg.svd_p].rule(context, matrix, **options)
    wanted = {name: options[name] for name in ("full_matrices", "compute_uv")}
    return lowered_call(context, functools.partial(jacobi.svd, **wanted), [matrix])


def _eigh(context: Any, matrix: Any, **options: Any) -> Any:
    """Lowers to XLA's Jacobi method, and in 64 bits refines what that gives."""
    if options["algorithm"] != _JACOBI and context.avals_out[1].dtype == "float64":
        return mlir.lower_fun(_refined_eigh, multiple_results=True)(context, matrix, **options)
    types = [mlir.aval_to_ir_type(context.module_context, each) for each in context.avals_out]
    tolerance = np.finfo(context.avals_out[1].dtype).eps
    config = f"{int(options['lower'])},{int(options['sort_eigenvalues'])},100,{tolerance}"
    return mlir.custom_call(
        "Eigh", result_types=types, operands=[matrix], backend_config=config, api_version=1
    ).results


def _refined_eigh(matrix: Any, **options: Any) -> Any:
    """XLA leaves out rotations that float32 would not notice. One first-order step makes them."""
    vectors, values = linalg.eigh_p.bind(matrix, **options | {"algorithm": _JACOBI})
    half = jnp.tril(matrix, -1) if options["lower"] else jnp.triu(matrix, 1)
    whole = half + half.mT.conj() + jnp.triu(jnp.tril(matrix)).real
    rest = vectors.mT.conj() @ whole @ vectors
    gaps = values[..., None, :] - values[..., :, None]
    small = abs(rest) < 1e-4 * abs(gaps)
    return vectors + vectors @ jnp.where(small, rest / jnp.where(small, gaps, 1), 0), values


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


def inner_jaxprs(jaxpr: Any) -> list[Any]:
    return list(core.subjaxprs(jaxpr))


def frames_of(equation: Any) -> list[Any]:
    """Where an equation of a jaxpr was traced, as (file, line), innermost first."""
    traceback = equation.source_info.traceback
    return [(frame.file_name, frame.line_num) for frame in traceback.frames] if traceback else []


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
