"""Decides in what form `record` stores a golden, and whether the stored one can stay."""

import numpy as np

from xla_golden.cases.declarations import Declarations
from xla_golden.numerics import sketch
from xla_golden.numerics.compare import PRECISIONS
from xla_golden.numerics.dtypes import Array
from xla_golden.store.golden import Golden
from xla_golden.store.golden_file import stored_fields


def as_stored(golden: Golden, old: Golden | None) -> Golden:
    """Returns the golden with sketches in place of the outputs that are too large."""
    # A golden from before there were sketches stays whole while its program does.
    whole = (
        old is not None
        and old.hlo == golden.hlo
        and old.lowered.steps == golden.lowered.steps
        and not old.sketches
    )
    return golden.sketched({} if whole else sketch.choose(golden.outputs))


def same_results(old: Golden, new: Golden) -> bool:
    """Whether the two differ by no more than the reference's own rounding."""
    return (
        old.hlo == new.hlo
        and old.framework is new.framework
        and old.sketches == new.sketches
        and list(map(stored_fields, old.findings)) == list(map(stored_fields, new.findings))
        and old.provenance["eager"] == new.provenance["eager"]
        and old.budgets.signed_zeros == new.budgets.signed_zeros
        and not old.expected(declarations=Declarations()).mismatches(new.outputs)
        and all(
            _similar(old.budgets.limits[precision][name], new.budgets.limits[precision][name])
            for precision in PRECISIONS
            for name in old.outputs
        )
    )


def _similar(old: Array, new: Array) -> bool:
    """Budgets are estimates, so only a shift of most elements is a change."""
    rounded = (old > 0) | (new > 0)
    with np.errstate(over="ignore"):
        apart = (old > 3 * new) | (new > 3 * old)
    return bool(2 * np.count_nonzero(apart) <= np.count_nonzero(rounded))
