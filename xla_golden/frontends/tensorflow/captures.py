"""Names the variables and tensors that a traced function uses from outside."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from xla_golden.errors import CompileError
from xla_golden.frontends import names
from xla_golden.frontends.tensorflow import private, tensors


@dataclass(frozen=True)
class Captures:
    #: In the order of the function's `captured_inputs`.
    names: list[str]
    #: Those that are variables, by name.
    variables: dict[str, Any]
    #: Renumbers Keras' automatic names as if the program's layers were the only ones.
    rename: Callable[[str], str]


def named(function: Any, layers: set[str], taken: Sequence[str]) -> Captures:
    """`layers` are the names of the Keras layers that were called; `taken`, those of the inputs."""
    captures = list(function.captured_inputs)
    by_handle = {id(variable.handle): variable for variable in function.variables}
    if any(c.dtype == tf.resource and id(c) not in by_handle for c in captures):
        # A raw op that takes `variable.handle` leaves no note of the variable.
        living = (each for each in gc.get_objects() if issubclass(type(each), tf.Variable))
        captured = set(map(id, captures))
        by_handle |= {key: v for v in living if (key := id(getattr(v, "handle", None))) in captured}
    paths = {key: variable.name.rsplit(":", 1)[0] for key, variable in by_handle.items()}
    rename = names.counter_remover([*paths.values(), *layers], private.keras_name_counters())
    # Equal names are told apart by age, since the order of use belongs to the program.
    by_age = sorted(captures, key=private.creation_order)
    for capture in by_age:
        if id(capture) not in by_handle and not tensors.is_numeric(capture):
            raise CompileError(
                f"the program uses a {capture.dtype.name} tensor from outside, such as a "
                "lookup table or a dataset, which XLA cannot take"
            )
    wanted = (rename(paths.get(id(capture), "captured")) for capture in by_age)
    by_id = dict(zip(map(id, by_age), names.distinct(wanted, taken), strict=True))
    variables = {name: by_handle[key] for key, name in by_id.items() if key in by_handle}
    return Captures([by_id[id(capture)] for capture in captures], variables, rename)
