"""What differs between two goldens of one case: everything in them but the HLO."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xla_golden.cases.declarations import Declarations, Known, Tolerance, Weak
from xla_golden.numerics import compare, data, dtypes
from xla_golden.numerics.compare import PRECISIONS, Precision
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.reports.text import share_words
from xla_golden.store.golden import EAGER_COMPARED, Golden
from xla_golden.verdict import movement
from xla_golden.verdict.evidence import Evidence
from xla_golden.verdict.finding import Finding

Topic = Literal[
    "damaged",
    "case",
    "reference",
    "outputs",
    "signature",
    "budgets",
    "data",
    "declarations",
    "hlo",
    "files",
]
CaseChange = Literal["changed", "added", "removed", "renamed", "outdated"]
_LISTED = 8
#: Budgets are estimates that vary with the values. Where those moved, less than this is noise.
_MEDIAN_GROWTH, _PEAK_GROWTH = 1.5, 3.0
#: The median of fewer budgets is as noisy as one of them, so its growth is shown, but not in red.
_ENOUGH_FOR_A_MEDIAN = 8


@dataclass(frozen=True)
class Difference:
    topic: Topic
    #: The first line stands alone.
    message: str
    #: The same in a few words, without this case's names and figures.
    group: str
    #: Whether expected values moved, the goldens now detect less, or something is amiss.
    alarming: bool = False
    evidence: Evidence | None = None


@dataclass(frozen=True)
class CaseReview:
    case: str
    #: `renamed` is a case that differs only in its id, or in the names of its weights.
    #: `outdated` is a case whose files are as they were, with a snapshot of an earlier program.
    change: CaseChange
    differences: tuple[Difference, ...]
    #: What became of the expected outputs, in a few words.
    numbers: str = ""


@dataclass(frozen=True)
class Review:
    #: As the user named it, with its commit.
    revision: str
    cases: tuple[CaseReview, ...]
    unchanged: int
    notes: tuple[str, ...] = ()


def differences(old: Golden, new: Golden) -> tuple[list[Difference], str]:
    """Also says in a few words what became of the outputs."""
    changed_data = list(_data(old, new))
    outputs, numbers = _outputs(old, new)
    if any(each.alarming for each in outputs) and not changed_data and old.hlo == new.hlo:
        message = "the outputs moved though program and data are the same: the reference changed"
        outputs.insert(0, Difference("reference", message, "the reference changed", True))
    found = [*outputs, *_budgets(old, new), *changed_data]
    found += finding_differences(old.findings, new.findings)
    return [*found, *_circumstances(old, new)], numbers


def declaration_differences(old: Declarations, new: Declarations) -> Iterator[Difference]:
    if old.tags != new.tags:
        before, after = (", ".join(each.tags) or "none" for each in (old, new))
        yield Difference("declarations", f"tags: {before} → {after}", "tags changed")
    if old.config != new.config:
        message = f"the config that it needs: {old.config or 'none'} → {new.config or 'none'}"
        yield Difference("declarations", message, "the needed config changed", True)
    was, now = ([str(rule) for rule in (*each.counts, *each.rules)] for each in (old, new))
    for rule in (each for each in was if each not in now):
        yield Difference("declarations", f"no longer expected: {rule}", "a rule was removed", True)
    for rule in (each for each in now if each not in was):
        yield Difference("declarations", f"expected: {rule}", "a rule was added")
    had, has = _declared(old), _declared(new)
    for verb, these, those in (("declared", has, had), ("no longer declared", had, has)):
        for each in these:
            if each not in those:
                name = f"xg.{type(each).__name__}"
                message = f"{verb}: {each.reason}\n{name}({_arguments(each)})"
                yield Difference("declarations", message, f"{name} {verb}", verb == "declared")
    if old.tolerances != new.tolerances and set(old.tolerances) == set(new.tolerances):
        message = "the tolerances are in another order, and the first that fits an output holds"
        yield Difference("declarations", message, "tolerances reordered", True)


def _declared(each: Declarations) -> list[Known | Tolerance | Weak]:
    return [*each.known, *each.tolerances, *each.weak]


def _arguments(declaration: object) -> str:
    given = {key: value for key, value in vars(declaration).items() if key != "reason"}
    return ", ".join(
        f"{key}={value!r}"
        for key, value in given.items()
        if value is False or (value and value is not True)
    )


def _limits(golden: Golden, precision: Precision = "full") -> Arrays:
    return golden.expected(precision).limits


def _alike(a: Array, b: Array | None) -> bool:
    return b is not None and (a.dtype, a.shape) == (b.dtype, b.shape)


def _identical(a: Array, b: Array | None) -> bool:
    return b is not None and _alike(a, b) and a.tobytes() == b.tobytes()


def _outputs(old: Golden, new: Golden) -> tuple[list[Difference], str]:
    """Against the old budgets, so that a change cannot excuse itself by widening them."""
    expected = old.expected()
    beyond = {found.output: found for found in expected.mismatches(new.outputs)}
    shares = {
        name: expected.budget_used({name: new.outputs[name]})
        for name, values in old.outputs.items()
        if _alike(values, new.outputs.get(name)) and not _identical(values, new.outputs[name])
    }
    shares |= {name: beyond[name].times_over for name in shares if name in beyond}
    found = [
        Difference(
            "signature", _reshaped(name, old, new), "outputs came, went or changed type", True
        )
        for name in beyond
        if name not in shares
    ]
    reshaped = len(found)
    for rank, name in enumerate(sorted(shares, key=lambda name: -shares[name])):
        before, after = old.outputs[name], new.outputs[name]
        shown = rank < movement.MOST_PICTURES and before.size > 1
        picture = movement.picture(name, after, expected) if shown else None
        if before.size == 1:
            text = f"moved: {before.flat[0]!s} → {after.flat[0]!s} ({share_words(shares[name])})"
        elif name in beyond:
            text = beyond[name].message.replace("] got ", "] now ").replace(", expected ", ", was ")
        else:
            text = _within(before, after, shares[name])
        group = f"outputs moved {'beyond' if name in beyond else 'within'} their budget"
        message = f"output `{name}` {text}"
        found.append(Difference("outputs", message, group, name in beyond, picture))
    words = [f"{reshaped} came, went or changed type"] if reshaped else []
    if shares:
        worst = share_words(max(shares.values()))
        words.append(f"{len(shares)} of {len(old.outputs)} moved, {worst}")
    return found, "; ".join(words) or "same"


def _within(before: Array, after: Array, share: float) -> str:
    if count := np.count_nonzero(compare.distance(after, before)):
        return f"moved in {count} of {before.size} elements, using {share_words(share)}"
    return "differs only in the signs of zeros or the bits of NaNs"


def _reshaped(name: str, old: Golden, new: Golden) -> str:
    if name not in new.outputs:
        return f"output `{name}` is gone"
    now = dtypes.describe(new.outputs[name])
    if name not in old.outputs:
        return f"output `{name}` is new: {now}"
    return f"output `{name}`: {dtypes.describe(old.outputs[name])} → {now}"


def _budgets(old: Golden, new: Golden) -> Iterator[Difference]:
    limits = {
        precision: (_limits(old, precision), _limits(new, precision)) for precision in PRECISIONS
    }
    shrunk = []
    for name, values in old.outputs.items():
        if name not in new.outputs or values.shape != new.outputs[name].shape:
            continue
        steady = _identical(values, new.outputs[name])
        growths = {p: movement.growth(had[name], has[name]) for p, (had, has) in limits.items()}
        if grown := [p for p, growth in growths.items() if _grew(growth, steady)]:
            words = {
                p: _growth_words(growths[p], values.size)
                if values.size > 1
                else " → ".join(f"{float(side[name].flat[0]):.3g}" for side in limits[p])
                for p in grown
            }
            lines = [f"{p} precision: {words[p]}" for p in grown]
            message = f"the budget of `{name}` grew at " + "\n".join(lines)
            few = values.size < _ENOUGH_FOR_A_MEDIAN
            sure = not few or any(_grew(growths[p], steady, _PEAK_GROWTH) for p in grown)
            yield Difference("budgets", message, f"budgets grew{'' if sure else ' a little'}", sure)
        elif steady and growths["full"].median <= 1 / _MEDIAN_GROWTH:
            shrunk.append(f"`{name}` ×{growths['full'].median:.2g}")
        if name in new.budgets.outliers.keys() - old.budgets.outliers.keys():
            message = f"a few elements of `{name}` may now be over budget"
            yield Difference("budgets", message, "outliers are now allowed", True)
        if name in set(old.budgets.signed_zeros) - set(new.budgets.signed_zeros):
            message = f"the signs of zeros in `{name}` are no longer compared"
            yield Difference("budgets", message, "signs of zeros no longer compared", True)
    if shrunk:
        more = f" and {len(shrunk) - _LISTED} more" if len(shrunk) > _LISTED else ""
        message = f"budgets shrank (median): {', '.join(shrunk[:_LISTED])}{more}"
        yield Difference("budgets", message, "budgets shrank")


def _grew(growth: movement.Growth, steady: bool, median: float = _MEDIAN_GROWTH) -> bool:
    return growth.elements > 0 and (
        steady or growth.unbounded > 0 or growth.median >= median or growth.peak >= _PEAK_GROWTH
    )


def _growth_words(growth: movement.Growth, size: int) -> str:
    words = [f"{growth.elements} of {size} elements"]
    if math.isfinite(growth.peak):
        words.append(f"median ×{_factor(growth.median)}, largest ×{_factor(growth.peak)}")
    if growth.loosened:
        words.append(f"{growth.loosened} no longer exact")
    if growth.unbounded:
        words.append(f"{growth.unbounded} no longer compared")
    return ", ".join(words)


def _factor(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e9 else f"{ratio:.3g}"


def _data(old: Golden, new: Golden) -> Iterator[Difference]:
    if phrases := data.differences(new.data, old.data):
        more = [f"and {len(phrases) - _LISTED} more"] if len(phrases) > _LISTED else []
        message = "\n".join(["the inputs or weights changed", *phrases[:_LISTED], *more])
        yield Difference("data", message, "inputs or weights changed")
    else:
        after = new.data.arrays
        if not all(
            _identical(array, after.get(name, array)) for name, array in old.data.arrays.items()
        ):
            message = "the inputs or weights differ by rounding"
            yield Difference("data", message, message.removeprefix("the "))


def finding_differences(old: Sequence[Finding], new: Sequence[Finding]) -> Iterator[Difference]:
    for each in new:
        if each not in old:
            message = f"a new `{each.kind}` finding: {each.message}"
            yield Difference("reference", message, f"a new `{each.kind}` finding", True)
    for each in old:
        if each not in new:
            message = f"a `{each.kind}` finding is gone: {each.message}"
            yield Difference("reference", message, f"a `{each.kind}` finding is gone")


def _circumstances(old: Golden, new: Golden) -> Iterator[Difference]:
    before, after = ({**g.provenance, "budget method": g.budgets.method} for g in (old, new))
    for key in dict.fromkeys([*before, *after]):
        if before.get(key) != after.get(key):
            message = f"recorded with {key}: {before.get(key, 'none')} → {after.get(key, 'none')}"
            lost_eager = key == "eager" and before.get(key) == EAGER_COMPARED
            yield Difference("reference" if lost_eager else "files", message, message, lost_eager)
    if old.hlo == new.hlo and old.lowered != new.lowered:
        message = "the stored module changed, and its review form did not"
        yield Difference("files", message, message)
