"""Finds outputs that could not show a fault."""

import enum
from collections.abc import Collection, Iterable

import numpy as np

from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.compare import Expected
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import generate, seed_of
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.finding import Finding, Kind


def varied(inputs: Arrays, attempt: int) -> Arrays:
    """Other inputs of the same kind: floats on the same scale, integers in the same range."""
    return {
        name: _vary(array, seed_of(name, str(attempt)), attempt) for name, array in inputs.items()
    }


def responds(got: Array, expected: Array, limit: Array) -> bool:
    if got.shape != expected.shape:
        return True
    if not limit.any():  # then the sign of a zero counts too
        return got.tobytes() != expected.tobytes()
    return bool((compare.times_over(got, expected, limit) > 1).any())


class Weakness(enum.Enum):
    NOT_FINITE = "is all NaN or infinite"
    LOOSE = "has a budget as large as its values{here}: rounding alone decides them"
    UNRESPONSIVE = "does not respond to the inputs"


def weak_outputs(
    expected: Expected, lowered: Lowered, names: Iterable[str], unresponsive: Collection[str] = ()
) -> list[Finding]:
    """Returns what a golden stores about each of the named outputs that could not show a fault."""
    found = _weaknesses(expected, lowered, names, unresponsive)
    messages = {name: f"output '{name}' {e.value.format(here='')}" for name, e in found.items()}
    return [Finding(Kind.WEAK_GOLDEN, m, "warning", output=name) for name, m in messages.items()]


def blind_outputs(expected: Expected, lowered: Lowered) -> dict[str, Weakness]:
    """Returns the outputs in which a wrong result could pass, with the cause."""
    return _weaknesses(expected, lowered, expected.outputs, ())


def _weaknesses(
    expected: Expected, lowered: Lowered, names: Iterable[str], unresponsive: Collection[str]
) -> dict[str, Weakness]:
    """Rounding may decide a later step, and some variables: a healthy training step gives those a
    gradient of zero. An output without a finite value is never healthy.
    """
    found, later = {}, lowered.later_outputs()
    for name in names:
        values, limits = expected.elements(name)
        if values.size and (cause := _weakness(values, limits, name in unresponsive)):
            found[name] = cause
    variables = {
        name for name, result in lowered.sources().items() if result in lowered.aliases
    } - later
    most = 2 * len(variables & found.keys()) > len(variables)
    harmless = later if most else later | variables
    return {
        n: cause for n, cause in found.items() if cause is Weakness.NOT_FINITE or n not in harmless
    }


def _weakness(values: Array, limit: Array, unresponsive: bool) -> Weakness | None:
    if dtypes.is_inexact(values.dtype) and not np.isfinite(dtypes.widened(values)).any():
        return Weakness.NOT_FINITE
    loose = (limit > 0) & (limit >= compare.magnitude(values))
    # Exact zeros, as after a ReLU, neither make an output weak nor save it.
    telling = (limit > 0) | (dtypes.widened(values) != 0)
    if 2 * np.count_nonzero(loose) > np.count_nonzero(telling):
        return Weakness.LOOSE
    return Weakness.UNRESPONSIVE if unresponsive else None


def _vary(array: Array, seed: int, attempt: int) -> Array:
    if not array.size:
        return array
    if dtypes.is_inexact(array.dtype):
        size = compare.magnitude(array)
        factor = generate(Recipe("uniform", array.shape, "float64", (0.25, 1.0), seed))
        values = np.where(size > 0, dtypes.widened(array), np.median(size) or 1.0) * factor
        # The first try keeps signs and magnitudes, and so stays inside most domains.
        shuffled = np.roll(values, attempt) * (1.0, -1.0, 16.0)[attempt % 3]
        with np.errstate(all="ignore"):
            return np.asarray(shuffled, order="C").astype(array.dtype)
    numbers = array.astype(np.uint64 if array.dtype == np.uint64 else np.int64)
    low, high = int(numbers.min()), int(numbers.max())
    if low == high:
        return np.full(array.shape, low - 1 if low > 0 else low + 1).astype(array.dtype)
    if attempt == 2:  # the extremes may be all that matters
        high = (low + high) // 2
    return generate(Recipe("integers", array.shape, array.dtype.name, (low, high + 1), seed))
