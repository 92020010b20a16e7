"""Makes Keras initialize a large variable only when it is first read.

If the program then has no data, the variable gets a value that takes no memory.
"""

import contextlib
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from xla_golden.cases.program import Program, is_shape

_LARGE = 1 << 16
#: The attribute with the function that gives a waiting variable its value.
_START = "_xla_golden_start"
_waiting: list[Any] = []
#: None until the builder has returned.
_has_data: bool | None = None


def defer() -> None:
    kind = sys.modules["keras"].Variable
    if hasattr(kind, "_value"):  # under NNX, which has its own variables
        return
    initialize = kind._initialize_with_initializer

    def initialize_later(variable: Any, initializer: Any) -> None:
        # Only Keras' own initializers are known to give the same numbers at any time.
        seed = getattr(initializer, "seed", 0)
        is_pure = type(initializer).__module__.startswith("keras.") and isinstance(seed, int)
        can_wait = _has_data is False or (_has_data is None and is_pure and _is_plain_scope())
        if not can_wait or math.prod(variable.shape) < _LARGE:
            initialize(variable, initializer)
            return
        vars(variable).pop("_value", None)
        vars(variable)[_START] = _starter(variable, initialize, initializer)
        _waiting.append(variable)
        if _has_data is False:
            _start_all()

    kind._initialize_with_initializer, kind._value = initialize_later, _Value()


def settle(program: Program) -> None:
    """Call it once the builder has returned."""
    global _has_data
    keras = sys.modules.get("keras")
    given = keras.tree.flatten(program.with_kwargs(program.inputs)) if keras else ()
    _has_data = not any(map(is_shape, given))
    _start_all()


def shape_of(variable: Any) -> Any:
    """Returns JAX's description of a variable that has no value; None for any other."""
    if _START not in vars(variable):
        return None
    layout = getattr(variable._layout, "backend_layout", variable._layout)
    return sys.modules["jax"].ShapeDtypeStruct(variable.shape, variable.dtype, sharding=layout)


class _Value:
    """Python asks this only while a variable has no `_value` of its own."""

    def __get__(self, variable: Any, _: object) -> Any:
        if variable is None:
            return self
        if _START not in vars(variable):
            raise AttributeError("_value")
        if _has_data is False and not _uses_tensorflow():
            return sys.modules["jax"].numpy.zeros(variable.shape, variable.dtype)  # only traced
        vars(variable).pop(_START)()
        return vars(variable)["_value"]


def _start_all() -> None:
    while _waiting and (_has_data or _uses_tensorflow()):
        if start := vars(_waiting.pop(0)).pop(_START, None):
            start()


def _starter(
    variable: Any, initialize: Callable[..., None], initializer: Any
) -> Callable[[], None]:
    """Notes what the variable would have taken from the place where it was made."""
    if not _uses_tensorflow():
        variable._initialize_layout()
        jax = sys.modules["jax"]
        return jax.ensure_compile_time_eval()(functools.partial(initialize, variable, initializer))  # type: ignore[no-any-return]
    from xla_golden.frontends.tensorflow import tensors

    tf = sys.modules["tensorflow"]
    with tf.init_scope():
        scope, device = tf.get_current_name_scope(), tf.zeros([]).device

    def start() -> None:
        in_its_scope = tf.name_scope(f"{scope}/") if scope else contextlib.nullcontext()
        with tf.init_scope(), tf.device(device), in_its_scope:
            initialize(variable, tensors.zeros if _has_data is False else initializer)

    return start


def _is_plain_scope() -> bool:
    return not (_uses_tensorflow() and sys.modules["tensorflow"].distribute.has_strategy())


def _uses_tensorflow() -> bool:
    return bool(sys.modules["keras"].backend.backend() == "tensorflow")
