"""What differs between two goldens of one case: everything in them but the HLO."""

import difflib
import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from xla_golden.cases.declarations import Declarations, Known, Tolerance, Weak
from xla_golden.numerics import compare, data, dtypes
from xla_golden.numerics.compare import PRECISIONS
from xla_golden.numerics.dtypes import Array
from xla_golden.reports.document import Section, Tone, section
from xla_golden.reports.text import first_few, share_words
from xla_golden.store.golden import EAGER_COMPARED, Golden
from xla_golden.verdict import movement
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
LISTED = 8
NO_DATA = "none, as it has no data"
#: Budgets are estimates that vary with the values. Where those moved, less than this is noise.
_MEDIAN_GROWTH, _PEAK_GROWTH = 1.5, 3.0
#: The median of fewer budgets is as noisy as one of them, so its growth is shown, but not in red.
_ENOUGH_FOR_A_MEDIAN = 8


def alarm(topic: Topic, message: str, group: str | None = None) -> Section:
    """Expected values moved, the goldens now detect less, or something is amiss."""
    return section(topic, "bad", message, group)


def remark(topic: Topic, message: str, group: str | None = None) -> Section:
    """`group` says the same without this case's names and figures. By default, the first line."""
    return section(topic, "note", message, group)


def differences(old: Golden, new: Golden) -> tuple[list[Section], str]:
    """Also says in a few words what became of the outputs."""
    changed_data = list(_data(old, new))
    names = [n for n, e in old.sketches.items() if not e.weighs_as(new.sketches.get(n, e))]
    old, new = old.sampled(names), new.sampled(names)
    outputs, numbers = _outputs(old, new)
    if any(each.tone == "bad" for each in outputs) and not changed_data and old.hlo == new.hlo:
        message = "the outputs moved though program and data are the same: the reference changed"
        outputs.insert(0, alarm("reference", message, "the reference changed"))
    found = [*outputs, *_structure(old, new), *_budgets(old, new), *changed_data]
    if names:
        message = f"sketched anew, and compared by samples: {', '.join(first_few(names, LISTED))}"
        found.append(remark("outputs", message, "outputs are sketched anew"))
    found += finding_differences(old.findings, new.findings)
    return [*found, *_circumstances(old, new)], numbers


def declaration_differences(old: Declarations, new: Declarations) -> Iterator[Section]:
    if old.tags != new.tags:
        before, after = (", ".join(each.tags) or "none" for each in (old, new))
        yield remark("declarations", f"tags: {before} → {after}", "tags changed")
    if old.config != new.config:
        message = f"the config that it needs: {old.config or 'none'} → {new.config or 'none'}"
        yield alarm("declarations", message, "the needed config changed")
    if old.flags != new.flags:
        before, after = (" ".join(each.flags) or "none" for each in (old, new))
        yield alarm("declarations", f"its command's flags: {before} → {after}", "flags changed")
    if old.capacities != new.capacities:
        before, after = (
            ", ".join(str(e.size) for e in each.capacities) or "none" for each in (old, new)
        )
        yield (alarm if old.capacities else remark)(
            "declarations", f"capacity: {before} → {after}", "the capacity changed"
        )
    was, now = ([str(rule) for rule in (*each.counts, *each.rules)] for each in (old, new))
    for rule in (each for each in was if each not in now):
        yield alarm("declarations", f"no longer expected: {rule}", "a rule was removed")
    for rule in (each for each in now if each not in was):
        yield remark("declarations", f"expected: {rule}", "a rule was added")
    had, has = _declared(old), _declared(new)
    for verb, these, those in (("declared", has, had), ("no longer declared", had, has)):
        for each in these:
            if each not in those:
                name = f"xg.{type(each).__name__}"
                message = f"{verb}: {each.reason}\n{name}({_arguments(each)})"
                yield (alarm if verb == "declared" else remark)(
                    "declarations", message, f"{name} {verb}"
                )
    if old.tolerances != new.tolerances and set(old.tolerances) == set(new.tolerances):
        message = "the tolerances are in another order, and the first that fits an output holds"
        yield alarm("declarations", message, "tolerances reordered")


def _declared(each: Declarations) -> list[Known | Tolerance | Weak]:
    return [*each.known, *each.tolerances, *each.weak]


def _arguments(declaration: object) -> str:
    given = {key: value for key, value in vars(declaration).items() if key != "reason"}
    return ", ".join(
        f"{key}={value!r}"
        for key, value in given.items()
        if value is False or (value and value is not True)
    )


def _alike(a: Array, b: Array | None) -> bool:
    return b is not None and (a.dtype, a.shape) == (b.dtype, b.shape)


def _identical(a: Array, b: Array | None) -> bool:
    return b is not None and _alike(a, b) and a.tobytes() == b.tobytes()


def _outputs(old: Golden, new: Golden) -> tuple[list[Section], str]:
    """Against the old budgets, so that a change cannot excuse itself by widening them."""
    expected = old.expected()
    beyond = {found.output: found for found in expected.mismatches(new.outputs)}
    shares = {
        name: expected.budget_used({name: new.outputs[name]})
        for name, values in old.outputs.items()
        if _alike(values, new.outputs.get(name)) and not _identical(values, new.outputs[name])
    }
    shares |= {name: beyond[name].times_over for name in shares if name in beyond}
    order = old.reading_order()
    tied = [n for n in shares if n not in beyond and _took_a_candidate(expected, n, new.outputs[n])]
    reshaped = [_reshaped(name, old, new) for name in beyond if name not in shares]
    found = [alarm("signature", each, "outputs came, went or changed type") for each in reshaped]
    for rank, name in enumerate(
        sorted(shares, key=lambda n: (n not in beyond, order[n], -shares[n]))
    ):
        before, after = old.outputs[name], new.outputs[name]
        shown = rank < movement.MOST_PICTURES and before.size > 1
        picture = movement.picture(name, after, expected) if shown else None
        if name in tied:
            count = np.count_nonzero(compare.distance(after, before) > expected.limits[name])
            text = f"changed in {count} of {before.size} elements, each to a value that was tied"
        elif before.size == 1:
            text = f"moved: {before.flat[0]!s} → {after.flat[0]!s} ({share_words(shares[name])})"
        elif name in beyond:
            text = beyond[name].message.replace("] got ", "] now ").replace(", expected ", ", was ")
        else:
            text = _within(before, after, shares[name])
        group = f"outputs moved {'beyond' if name in beyond else 'within'} their budget"
        tone: Tone = "bad" if name in beyond else "note"
        found.append(section("outputs", tone, f"output `{name}` {text}", group, picture))
    words = [f"{len(reshaped)} came, went or changed type"] if reshaped else []
    if shares:
        is_tie = tied and not beyond
        worst = "some to tied values" if is_tie else share_words(max(shares.values()))
        words.append(f"{len(shares)} of {len(old.outputs)} moved, {worst}")
    return found, "; ".join(words) or ("same" if new.has_data else NO_DATA)


def _took_a_candidate(expected: compare.Expected, name: str, got: Array) -> bool:
    """For an output that passes. Such an element uses none of a budget, however far it moves."""
    return (
        bool((compare.distance(got, expected.outputs[name]) > expected.limits[name]).any())
        and name in expected.candidates
    )


def _structure(old: Golden, new: Golden) -> Iterator[Section]:
    """A golden from an earlier release has none."""
    if old.structure and sorted(old.structure.splitlines()) != sorted(new.structure.splitlines()):
        diff = difflib.ndiff(old.structure.splitlines(), new.structure.splitlines())
        lines = first_few([line for line in diff if line[0] in "+-"], LISTED)
        yield alarm("signature", "\n".join(["the tree that holds the outputs changed", *lines]))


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


def _budgets(old: Golden, new: Golden) -> Iterator[Section]:
    limits = {p: (old.expected(p).limits, new.expected(p).limits) for p in PRECISIONS}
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
            # Another order of the same arithmetic has other budgets, and that is no loss.
            is_rewrite = steady and old.hlo != new.hlo
            harmless = is_rewrite and not any(growths[p].unbounded for p in grown)
            yield (alarm if sure and not harmless else remark)(
                "budgets", message, f"budgets grew{'' if sure else ' a little'}"
            )
        elif steady and growths["full"].median <= 1 / _MEDIAN_GROWTH:
            shrunk.append(f"`{name}` ×{growths['full'].median:.2g}")
        if (more := _candidates(new, name) - _candidates(old, name)) > 0:
            message = f"elements of `{name}` may take {more} more values"
            yield (alarm if steady else remark)("budgets", message, "more values are allowed")
        if name in set(old.budgets.signed_zeros) - set(new.budgets.signed_zeros):
            message = f"the signs of zeros in `{name}` are no longer compared"
            yield alarm("budgets", message, "signs of zeros no longer compared")
    if shrunk:
        message = f"budgets shrank (median): {', '.join(first_few(shrunk, LISTED))}"
        yield remark("budgets", message, "budgets shrank")


def _candidates(golden: Golden, name: str) -> int:
    tables = (own[name] for own in golden.budgets.candidates.values() if name in own)
    return max((each.positions.size for each in tables), default=0)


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


def _data(old: Golden, new: Golden) -> Iterator[Section]:
    after = new.data.arrays
    if phrases := data.differences(new.data, old.data):
        yield remark(
            "data", "\n".join(["the inputs or weights changed", *first_few(phrases, LISTED)])
        )
    elif not all(_identical(a, after.get(name, a)) for name, a in old.data.arrays.items()):
        yield remark("data", "the inputs or weights differ by rounding")


def finding_differences(old: Sequence[Finding], new: Sequence[Finding]) -> Iterator[Section]:
    for each in new:
        if each not in old:
            message = f"a new `{each.kind}` finding: {each.message}"
            yield alarm("reference", message, f"a new `{each.kind}` finding")
    for each in old:
        if each not in new:
            message = f"a `{each.kind}` finding is gone: {each.message}"
            yield remark("reference", message, f"a `{each.kind}` finding is gone")


def _circumstances(old: Golden, new: Golden) -> Iterator[Section]:
    before, after = ({**g.provenance, "budget method": g.budgets.method} for g in (old, new))
    for key in dict.fromkeys([*before, *after]):
        if before.get(key) != after.get(key):
            message = f"recorded with {key}: {before.get(key, 'none')} → {after.get(key, 'none')}"
            lost_eager = key == "eager" and before.get(key) == EAGER_COMPARED
            yield alarm("reference", message) if lost_eager else remark("files", message)
    if old.hlo == new.hlo and old.lowered != new.lowered:
        yield remark("files", "the stored module changed, and its review form did not")
