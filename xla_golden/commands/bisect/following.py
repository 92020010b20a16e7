"""What a bisection can follow, and whether one build shows it."""

import enum
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from xla_golden import hlo
from xla_golden.cases.settings import COSTS
from xla_golden.commands._builds.survey import Compiled
from xla_golden.errors import UsageError, suggestion
from xla_golden.verdict.finding import FATAL_KINDS, Kind

#: In the order in which they are tried, where the user names none.
FAULTS = (
    Kind.OUTPUTS,
    Kind.CRASH,
    Kind.TIMEOUT,
    Kind.COMPILE_ERROR,
    Kind.LOWERING,
    Kind.HLO_EXPECTATION,
)
_NAMES = (*FAULTS, Kind.OPTIMIZED_HLO, Kind.LOWERED_HLO, *COSTS)


class State(enum.StrEnum):
    GOOD = enum.auto()
    BAD = enum.auto()
    #: The build cannot tell.
    SKIPPED = enum.auto()


@dataclass(frozen=True)
class Verdict:
    state: State
    reason: str = ""


@dataclass(frozen=True)
class Wanted:
    """The value of `--follow`."""

    #: Empty for any fault.
    name: str = ""
    #: For a cost, the growth that is still good.
    percent: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Wanted":
        name, equals, percent = text.partition("=")
        if text and name not in _NAMES:
            raise UsageError(f"--follow cannot follow '{name}'. {suggestion(name, _NAMES)}")
        if equals and not (name in COSTS and re.fullmatch(r"\d+\.?\d*%?", percent)):
            raise UsageError(f"--follow takes COST=PERCENT, such as flops=5, not '{text}'.")
        return cls(name, float(percent.rstrip("%")) if equals else None)


@dataclass(frozen=True)
class Followed:
    #: In words, such as "the 'crash' fault".
    what: str
    judge: Callable[[Compiled], Verdict]


def telling_apart(wanted: Wanted, one: Compiled, other: Compiled) -> Followed:
    """Returns what makes one of two builds bad and the other good; if it can, `other` bad."""
    for each in _candidates(wanted, one, other):
        if {each.judge(one).state, each.judge(other).state} == {State.GOOD, State.BAD}:
            return each
    ends = (f"{end.result.platform}: {_summary(wanted, end)}" for end in (one, other))
    hint = "" if wanted.name else " To follow the HLO or a cost, use --follow."
    raise UsageError(
        f"The two ends cannot be told apart by {wanted.name or 'any fault'}. Choose others.{hint}\n"
        + "\n".join(ends)
    )


def _candidates(wanted: Wanted, one: Compiled, other: Compiled) -> Iterator[Followed]:
    if wanted.name in COSTS:
        yield from _cost(wanted, one, other)
    elif wanted.name in (Kind.OPTIMIZED_HLO, Kind.LOWERED_HLO):
        yield _hlo(Kind(wanted.name), one)
    else:
        for good, bad in ((one, other), (other, one)):
            for kind in [Kind(wanted.name)] if wanted.name else FAULTS:
                # An output that is wrong at both ends has another fault.
                if outputs := _faulty(bad, kind) - _faulty(good, kind):
                    yield _fault(kind, outputs)


def _faulty(seen: Compiled, kind: Kind) -> set[str | None]:
    """Returns the outputs with this fault. A declared one counts, as does a crash seen once."""
    found = (each for each in seen.result.findings if each.kind == kind)
    return {each.output for each in found if each.severity != "warning" or kind in FATAL_KINDS}


def _fault(kind: Kind, outputs: set[str | None]) -> Followed:
    def judge(seen: Compiled) -> Verdict:
        result = seen.result
        if shown := outputs & _faulty(seen, kind):
            found = next(f for f in result.findings if f.kind == kind and f.output in shown)
            return Verdict(State.BAD, found.message.partition("\n")[0])
        if seen.would_show(kind):
            return Verdict(State.GOOD)
        return Verdict(State.SKIPPED, seen.summary())

    return Followed(f"the '{kind}' fault", judge)


def _hlo(kind: Kind, good: Compiled) -> Followed:
    def content(snapshot: hlo.Snapshot) -> str | None:
        return snapshot.body if kind is Kind.OPTIMIZED_HLO else snapshot.notes.get("program")

    def judge(seen: Compiled) -> Verdict:
        if not seen.snapshot or not good.snapshot:
            return Verdict(State.SKIPPED, seen.summary())
        if content(seen.snapshot) == content(good.snapshot):
            return Verdict(State.GOOD)
        changes = hlo.compare(good.snapshot, seen.snapshot).changes
        return Verdict(State.BAD, changes[0].text if kind is Kind.OPTIMIZED_HLO else "")

    return Followed(f"the change of the {kind.removesuffix('-hlo')} HLO", judge)


def _cost(wanted: Wanted, good: Compiled, bad: Compiled) -> Iterator[Followed]:
    """Without a percentage, a build is bad if its cost is nearer to that of the bad end."""
    low, high = good.costs.get(wanted.name), bad.costs.get(wanted.name)
    if low is None or high is None:
        return

    def judge(seen: Compiled) -> Verdict:
        if (count := seen.costs.get(wanted.name)) is None:
            return Verdict(State.SKIPPED, _summary(wanted, seen))
        if wanted.percent is None:
            moved = abs(count - high) < abs(count - low)
        else:
            moved = 100 * (count - low) > wanted.percent * low
        return Verdict(State.BAD if moved else State.GOOD, _summary(wanted, seen))

    yield Followed(f"the change of {wanted.name}", judge)


def _summary(wanted: Wanted, seen: Compiled) -> str:
    if wanted.name not in COSTS or not seen.snapshot:
        return seen.summary()
    count = seen.costs.get(wanted.name)
    return f"{wanted.name} " + ("could not be counted" if count is None else f"{count:,}")
