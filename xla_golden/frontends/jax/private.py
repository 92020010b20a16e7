"""Every call of the JAX front end that is not public API. They hold on JAX 0.10 and 0.11."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core, lib
from jax._src.interpreters import mlir
from jax._src.lax import lax, linalg
from jaxlib import _jax

from xla_golden.protos.lowered import HloText

_CONSTANT = re.compile(r"^\s*(?:ROOT )?%?([\w.-]+) = .*? constant\((.*?)\)(?:, \w+=.*)?$", re.M)
_JACOBI = linalg.EighImplementation.JACOBI
_LINEAR_ALGEBRA = (
    *("cholesky", "householder_product", "lu", "svd", "triangular_solve", "tridiagonal_solve"),
    "geqrf",
)


def is_jitted(fn: Any) -> bool:
    return isinstance(fn, _jax.PjitFunction) and hasattr(fn, "_jit_info")


def static_positions(jitted: Any, count: int) -> set[int]:
    """The positions, among `count` arguments, that it compiles into the program."""
    return {
        number % count for number in jitted._jit_info.static_argnums if -count <= number < count
    }


def kept_arguments(lowered: Any) -> list[int]:
    """The positions of the flat arguments that the module takes. JAX drops the unused ones."""
    return sorted(lowered._lowering.compile_args["kept_var_idx"])


def weakly_typed(array: Any) -> Any:
    return lax._convert_element_type(array, weak_type=True)


def lower_without_lapack(traced: Any) -> Any:
    """Lowers for a CPU, but with linear algebra as HLO, the way that JAX does it without LAPACK."""
    primitives = (getattr(linalg, f"{name}_p") for name in _LINEAR_ALGEBRA)
    rules = [(each, mlir._lowerings[each].rule) for each in primitives]
    options = mlir.LoweringParameters(override_lowering_rules=(*rules, (linalg.eigh_p, _eigh)))
    return traced.lower(lowering_platforms=("cpu",), _private_parameters=options)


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
