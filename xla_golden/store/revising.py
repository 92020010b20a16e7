"""Decides in what form `record` stores a golden, and whether the stored one can stay."""

from collections.abc import Mapping

import numpy as np

from xla_golden.cases.declarations import Declarations
from xla_golden.numerics import dtypes, sketch
from xla_golden.numerics.compare import PRECISIONS
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.sketch import Sketch
from xla_golden.store.golden import Golden
from xla_golden.store.golden_file import stored_fields

#: Rounded outputs of 16 bits or fewer stay whole up to this many elements, which is about 20 MB.
_MOST_NARROW = 1 << 23


def as_stored(golden: Golden, old: Golden | None) -> Golden:
    """Returns the golden with sketches in place of the outputs that are too large."""
    budgets, same = golden.budgets, old and old.hlo == golden.hlo
    # A golden from before there were sketches stays whole while its program does.
    if old and same and old.lowered.steps == golden.lowered.steps and not old.sketches:
        return golden
    # A sum cannot tell which values its elements took, so outputs with a choice stay whole.
    outputs = {
        name: values
        for name, values in golden.outputs.items()
        if not any(name in each for each in budgets.candidates.values())
        and (dtypes.is_inexact(values.dtype) or not budgets.limits["bfloat16"][name].any())
    }
    # Their budgets are so wide that a block of them would hide a value that is plainly wrong.
    narrow = [
        name for name, values in outputs.items() if _is_narrow(values, budgets.limits["full"][name])
    ]
    if sum(outputs[name].size for name in narrow) <= _MOST_NARROW:
        outputs = {name: values for name, values in outputs.items() if name not in narrow}
    sketches = sketch.choose(outputs, budgets.limits["full"], budgets.signed_zeros)
    # Another machine measures other levels, and sums can be compared only under the same.
    if old and same and old.sketches == sketches and _like_levels(old.sketches, sketches):
        return golden.sketched(old.sketches)
    return golden.sketched(sketches)


def _is_narrow(values: Array, limits: Array) -> bool:
    return bool(dtypes.is_inexact(values.dtype) and values.itemsize <= 2 and limits.any())


def same_results(old: Golden, new: Golden) -> bool:
    """Whether the two differ by no more than the reference's own rounding."""
    # One element that can newly jump changes the budgets of its whole block.
    before, after = (each.sampled(each.sketches).budgets.limits for each in (old, new))
    return (
        old.hlo == new.hlo
        and old.framework is new.framework
        and not _is_weaker(old, new)
        and old.sketches.keys() == new.sketches.keys()
        and all(each.weighs_as(new.sketches[name]) for name, each in old.sketches.items())
        and list(map(stored_fields, old.findings)) == list(map(stored_fields, new.findings))
        and old.provenance["eager"] == new.provenance["eager"]
        and old.budgets.signed_zeros == new.budgets.signed_zeros
        and not old.expected(declarations=Declarations()).mismatches(new.outputs)
        and all(
            _similar(before[precision][name], after[precision][name])
            for precision in PRECISIONS
            for name in old.outputs
        )
    )


def _is_weaker(old: Golden, new: Golden) -> bool:
    """Whether `old` allows by quota, or without bound, what `new` allows element by element."""
    return bool(old.budgets.outliers) or any(
        np.isinf(limit).any() and not np.isinf(new.budgets.limits[precision].get(name, 0)).any()
        for precision in PRECISIONS
        for name, limit in old.budgets.limits[precision].items()
    )


def _like_levels(old: Mapping[str, Sketch], new: Mapping[str, Sketch]) -> bool:
    """Whether most elements are within a level of where they were."""
    if any(each.levels is None for each in old.values()):
        return False
    far = sum(np.count_nonzero(e.levels_from(new[name]) > 1.5) for name, e in old.items())
    return bool(4 * far <= sum(each.levels.size for each in old.values()))


def _similar(old: Array, new: Array) -> bool:
    """Budgets are estimates, so only a shift of most elements is a change."""
    rounded = (old > 0) | (new > 0)
    with np.errstate(over="ignore"):
        apart = (old > 3 * new) | (new > 3 * old)
    return bool(2 * np.count_nonzero(apart) <= np.count_nonzero(rounded))
