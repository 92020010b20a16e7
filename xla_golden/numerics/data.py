"""Decides whether freshly built inputs and weights are still the recorded ones.

They are if they have the stored bytes. Otherwise they must pass two tests: `differences` finds
nothing beyond an initializer's rounding, and `moved_outputs` finds that the program gives the
same outputs on them. An orthogonal kernel from another machine passes both. A threshold's input
that goes from 1 to 1.000001 passes the first, and fails the second.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from xla_golden.errors import CaseError
from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.compare import Expected
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import digest, seed_of, shared
from xla_golden.numerics.recipe import Recipe

#: The same seed gives orthogonal kernels that differ by about this much between machines and
#: versions, relative to their size.
_INITIALIZER_ROUNDING = {"float64": 1e-14, "complex128": 1e-14}
_FLOAT32_INITIALIZER_ROUNDING = 2e-6
_BY_POSITION = r"(more\.\d+\.)?input[.\d]*"


@dataclass(frozen=True)
class Pin:
    """Where a weight's bytes are in a model's own file."""

    #: The file's name, without its folder.
    file: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    digest: str

    def __post_init__(self) -> None:
        if (
            not dtypes.is_numeric(dtypes.resolve(self.dtype))
            or min(self.offset, *self.shape, 0) < 0
        ):
            raise ValueError(f"its pin into {self.file} is malformed")


@dataclass(frozen=True)
class Data:
    """A program's inputs and weights, by name. No name is in both."""

    inputs: Arrays
    weights: Arrays
    #: How the generated ones among them are made.
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    #: Weights that a golden does not hold. They are absent from `weights` until they are read.
    pins: Mapping[str, Pin] = field(default_factory=dict)
    #: By generated weight, the recipes that earlier releases chose for it. Never stored.
    former: Mapping[str, Sequence[Recipe]] = field(default_factory=dict)
    #: Whether the program has no data. The arrays then only stand for shapes and types.
    shapes_only: bool = False

    @property
    def arrays(self) -> Arrays:
        return {**self.inputs, **self.weights}


def placeholder(shape: Sequence[int | None], dtype: object) -> Array:
    """Returns an array of zeros that takes no memory."""
    if shape is None or not all(isinstance(size, int | np.integer) for size in shape):
        raise CaseError(f"a program is compiled for known sizes, and an input has {shape}")
    return np.broadcast_to(np.zeros((), dtypes.resolve(dtype)), tuple(shape))  # type: ignore[arg-type]


def with_recorded_recipes(fresh: Data, stored: Data, case_seed: str = "") -> Data:
    """Gives each generated weight the golden's values, if only its seed or our defaults differ.

    A weight keeps its seed when it is renamed. So a new weight of the old name gets another seed.
    An input under a key keeps its seed too, unless the case gives it one.
    """
    weights, recipes = dict(fresh.weights), dict(fresh.recipes)
    owners = {recipe.seed: name for name, recipe in stored.recipes.items()}
    for name in fresh.weights.keys() & fresh.recipes.keys():
        own, old = fresh.recipes[name], stored.recipes.get(name) if name in stored.weights else None
        if old and replace(old, seed=own.seed) in (own, *fresh.former.get(name, ())):
            weights[name], recipes[name] = stored.weights[name], old
            continue
        while owners.get(recipes[name].seed, name) != name:
            recipes[name] = replace(own, seed=seed_of(str(recipes[name].seed)))
        weights[name] = shared(recipes[name])
    inputs = dict(fresh.inputs)
    for name in inputs.keys() & fresh.recipes.keys() & stored.recipes.keys():
        own, old = fresh.recipes[name], stored.recipes[name]
        by_default = own.seed == seed_of(case_seed, name) and has_key(name)
        if by_default and replace(old, seed=own.seed) == own:
            inputs[name], recipes[name] = stored.inputs[name], old
    return replace(fresh, inputs=inputs, weights=weights, recipes=recipes)


def has_key(input_name: str) -> bool:
    """Whether an input is named after more than its position, and so can be renamed."""
    return not re.fullmatch(_BY_POSITION, input_name)


def differences(fresh: Data, stored: Data) -> list[str]:
    """One phrase for each array that is new, gone or changed by more than rounding."""
    found = []
    groups: list[tuple[str, Mapping[str, Array | Pin], Mapping[str, Array | Pin]]] = [
        ("input", fresh.inputs, stored.inputs),
        ("weight", {**fresh.weights, **fresh.pins}, {**stored.weights, **stored.pins}),
    ]
    for role, new, old in groups:
        found += [f"{role} '{name}' is gone" for name in old if name not in new]
        for name, value in new.items():
            if change := _change(value, old[name]) if name in old else "is new":
                found.append(f"{role} '{name}' {change}")
    return found


def rounded(fresh: Data, stored: Data) -> list[str]:
    """Returns the names of the arrays that both hold, with other bytes."""
    old = stored.arrays
    return [n for n, array in fresh.arrays.items() if n in old and not _same_bytes(array, old[n])]


def moved_outputs(got: Arrays, before: Expected, fresh: Data, stored: Data) -> list[str]:
    """Returns the outputs that fresh data moved: `got` is from those, `before` from the stored.

    An updated variable starts from its own fresh value, so it may move by as much as that did.
    """
    limits, new, old = dict(before.limits), fresh.arrays, stored.arrays
    for variable in rounded(fresh, stored):
        for name in (each for each in limits if f".{each}".endswith(f".{variable}")):
            gap = compare.distance(new[variable], old[variable])
            sketch = before.sketches.get(name)
            gap = (
                sketch.limits(gap, old[variable]) if sketch and sketch.fits(old[variable]) else gap
            )
            limits[name] = limits[name] + gap if gap.shape == limits[name].shape else limits[name]
    return [found.output for found in replace(before, limits=limits).mismatches(got)]


def overlay(fresh: Data, stored: Data) -> Arrays:
    """The fresh arrays, with the stored ones in their place wherever shape and dtype allow.

    A learning rate stays fresh: it is a setting of the program, though Keras keeps it as a weight.
    """
    old = {name: array for name, array in stored.arrays.items() if not _is_setting(name)}
    return {
        name: old[name] if name in old and _fits(array, old[name]) else array
        for name, array in fresh.arrays.items()
    }


def changed_settings(fresh: Data, stored: Data) -> bool:
    """Whether `overlay` gives a learning rate that is not the stored one."""
    return any(map(_is_setting, rounded(fresh, stored)))


def _is_setting(name: str) -> bool:
    return name.endswith("/learning_rate")


def _change(new: Array | Pin, old: Array | Pin) -> str:
    if isinstance(new, Pin) or isinstance(old, Pin):
        a, b = ((e.digest if isinstance(e, Pin) else digest(e), e.shape) for e in (new, old))
        return "" if a == b else "is not the one that was pinned in the model's file"
    if not _fits(new, old):
        return f"is {dtypes.describe(new)}, recorded as {dtypes.describe(old)}"
    count = _changed_elements(new, old)
    if count and new.size == 1:
        return f"changed: {old.flat[0]!s} → {new.flat[0]!s}"
    return f"differs in {count} of {new.size} elements" if count else ""


def _fits(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype


def _same_bytes(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(dtypes.raw_bytes(a), dtypes.raw_bytes(b))


def _changed_elements(fresh: Array, stored: Array) -> int:
    """Counts the elements that differ by more than an initializer's rounding."""
    if _same_bytes(fresh, stored):
        return 0
    gap = compare.distance(fresh, stored)
    if not dtypes.is_inexact(stored.dtype):
        return int(np.count_nonzero(gap))
    size = compare.magnitude(stored)
    # Relative to the median and not the maximum, so that one huge element hides no edit.
    typical = np.quantile(size[size > 0], 0.5, method="lower") if size.any() else 0.0
    rounding = _INITIALIZER_ROUNDING.get(stored.dtype.name, _FLOAT32_INITIALIZER_ROUNDING)
    allowed = rounding * np.maximum(size, min(4 * typical, size.max()))
    # Rounding moves many elements a little, and only by chance a tiny one by much of its size.
    # Where most of the moved elements went that far, as from 0 to 1e-6, they were edited.
    far = gap > 0.01 * size
    edited = far & (2 * np.count_nonzero(far) > np.count_nonzero(gap))
    return int(np.count_nonzero((gap > allowed) | compare.flipped_zeros(fresh, stored) | edited))
