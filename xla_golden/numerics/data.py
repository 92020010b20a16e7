"""Decides whether freshly built inputs and weights are still the recorded ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import digest
from xla_golden.numerics.recipe import Recipe

# The same seed gives orthogonal kernels that differ by about this between machines and versions.
_INITIALIZER_ROUNDING = 2e-6


@dataclass(frozen=True)
class Pin:
    """Where a weight's bytes are in a model's own file."""

    #: The file's name, without its folder.
    file: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    digest: str


@dataclass(frozen=True)
class Data:
    """A program's inputs and weights, by name. No name is in both."""

    inputs: Arrays
    weights: Arrays
    #: How the generated ones among them are made.
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    #: Weights that a golden does not hold. They are absent from `weights` until they are read.
    pins: Mapping[str, Pin] = field(default_factory=dict)

    @property
    def arrays(self) -> Arrays:
        return {**self.inputs, **self.weights}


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


def overlay(fresh: Data, stored: Data) -> Arrays:
    """The fresh arrays, with the stored ones in their place wherever shape and dtype allow."""
    old = stored.arrays
    return {
        name: old[name] if name in old and _fits(array, old[name]) else array
        for name, array in fresh.arrays.items()
    }


def _change(new: Array | Pin, old: Array | Pin) -> str:
    if isinstance(new, Pin) or isinstance(old, Pin):
        a, b = ((e.digest if isinstance(e, Pin) else digest(e), e.shape) for e in (new, old))
        return "" if a == b else "is not the one that was pinned in the model's file"
    if not _fits(new, old):
        return f"is {dtypes.describe(new)}, recorded as {dtypes.describe(old)}"
    count = _changed_elements(new, old)
    return f"differs in {count} of {new.size} elements" if count else ""


def _fits(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype


def _changed_elements(fresh: Array, stored: Array) -> int:
    if fresh is stored or np.array_equal(dtypes.raw_bytes(fresh), dtypes.raw_bytes(stored)):
        return 0
    gap = compare.distance(fresh, stored)
    if not dtypes.is_inexact(stored.dtype):
        return int(np.count_nonzero(gap))
    size = compare.magnitude(stored)
    # Not the maximum: one huge element must not hide edits to the others.
    typical = np.quantile(size[size > 0], 0.5, method="lower") if size.any() else 0.0
    allowed = _INITIALIZER_ROUNDING * np.maximum(size, min(4 * typical, size.max()))
    new, old = dtypes.widened(fresh), dtypes.widened(stored)
    # Rounding does not change the sign of a zero.
    zero_edited = ((new == 0) & (old == 0)) & (np.signbit(new.real) != np.signbit(old.real))
    # Rounding touches most elements a little; an edit moves a few tiny ones a long way.
    far = (gap > 0.01 * size) & (size > 0)
    edited = far & (2 * np.count_nonzero(far) > np.count_nonzero(gap))
    return int(np.count_nonzero((gap > allowed) | zero_edited | edited))
