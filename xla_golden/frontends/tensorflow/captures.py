"""Names the variables and tensors that a traced function uses from outside."""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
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
    #: For each name, the one that TensorFlow alone would give.
    plain_names: dict[str, str]


def named(function: Any, layers: set[str], taken: Sequence[str], by_owner: bool) -> Captures:
    """`layers` are the names of the Keras layers that were called; `taken`, those of the inputs.

    With `by_owner`, variables that share a name are named for the layers that hold them. Layers
    that are built by their first call are otherwise told apart only by the order of those calls.
    """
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
    plain = names.distinct((rename(paths.get(id(each), "captured")) for each in by_age), taken)
    shared = {path for path, count in Counter(paths.values()).items() if by_owner and count > 1}
    places = _places_in_their_owners() if shared else {}
    paths |= {key: places.get(id(by_handle[key]), p) for key, p in paths.items() if p in shared}
    wanted = names.distinct((rename(paths.get(id(each), "captured")) for each in by_age), taken)
    by_id = dict(zip(map(id, by_age), wanted, strict=True))
    variables = {name: by_handle[key] for key, name in by_id.items() if key in by_handle}
    return Captures(
        [by_id[id(capture)] for capture in captures],
        variables,
        rename,
        dict(zip(wanted, plain, strict=True)),
    )


def _places_in_their_owners() -> dict[int, str]:
    """Returns, by a variable's `id`, its Keras path or the attributes that lead to it."""
    owners = [e for e in gc.get_objects() if issubclass(type(e), keras.Variable | tf.Module)]
    modules = (each for each in owners if isinstance(each, tf.Module))
    held = (pair for module in modules for pair in private.variables_with_paths(module))
    places = {id(variable): "/".join(map(str, path)) for path, variable in sorted(held, key=_depth)}
    kept = (each for each in owners if isinstance(each, keras.Variable))
    return places | {id(private.variable_of(each)): each.path for each in kept}


def _depth(held: tuple[tuple[Any, ...], Any]) -> tuple[int, str]:
    return len(held[0]), str(held[0])
