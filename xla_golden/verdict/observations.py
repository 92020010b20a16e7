"""What a worker can report. None of it is a verdict: `judge` alone makes those."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from xla_golden.numerics.dtypes import Arrays
from xla_golden.verdict.finding import Fact
from xla_golden.verdict.owed import Check, Toolchain
from xla_golden.verdict.stages import Stage

T = TypeVar("T")
#: Stands for an output's name, for a finding about no single output.
WHOLE_CASE = "(whole case)"


@dataclass(frozen=True)
class Compared:
    """A comparison was made to its end. With no facts, the two sides match."""

    check: Check
    facts: tuple[Fact, ...] = ()
    #: What it left out or took over, in words.
    remark: str = ""
    #: By output, the positions of the wrong elements. Given where a fault is declared.
    wrong: Arrays = field(default_factory=dict)
    #: What made the comparison, where it is a stored one.
    toolchain: Toolchain | None = None
    #: For outputs: the worst element's error as a share of its budget, if that is finite.
    budget_used: float | None = None


@dataclass(frozen=True)
class NotCompared:
    """A comparison could not be made. That fails, unless a setting or a declaration waives it."""

    check: Check
    reason: str
    facts: tuple[Fact, ...] = ()
    #: As in `Compared`.
    toolchain: Toolchain | None = None


@dataclass(frozen=True)
class Owes:
    """The program, once built, asks for a further comparison."""

    check: Check


@dataclass(frozen=True)
class Inapplicable:
    """The program has nothing to compare, as an HLO file has no eager answer."""

    check: Check
    reason: str


@dataclass(frozen=True)
class Inconclusive:
    """A measurement decides nothing. The case does not fail, and the run does not pass."""

    check: Check
    reason: str


@dataclass(frozen=True)
class Declined:
    """The platform cannot take the program."""

    reason: str


@dataclass(frozen=True)
class NothingToReplay:
    """The case's last record ended in this failure, so it has no current golden."""

    failure: Fact


@dataclass(frozen=True)
class RecordedElements:
    """The elements that were wrong when the declared faults of this kind were recorded."""

    kind: str
    #: None for a golden from before they were stored, whose own declarations cover whole outputs.
    by_output: Arrays | None


@dataclass(frozen=True)
class Irreproducible:
    """The case came out differently when it was built again, so its new golden is worthless."""


@dataclass(frozen=True)
class ProgramSeen:
    """Whether the program is the recorded one. Declared faults hold for no other.

    A check reports it again as it learns more, so that a crash finds the latest answer.
    """

    as_recorded: bool
    #: Digests of the program, which a failed record stores.
    fingerprints: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Edited:
    """The program is not the golden's. The last of these counts."""

    only_names: bool


@dataclass(frozen=True)
class RanOn:
    """The compiler that the case's worker had loaded."""

    toolchain: Toolchain
    #: The name of its target, if it has one.
    target: str | None = None


@dataclass(frozen=True)
class Refreshed:
    """A record has written this file, or found it up to date."""

    file: str


@dataclass(frozen=True)
class Completed:
    """A stage ran to its end, so a fault that is declared for it did not occur."""

    stage: Stage


@dataclass(frozen=True)
class Note:
    text: str


Observation = (
    Compared
    | NotCompared
    | Owes
    | Inapplicable
    | Inconclusive
    | Declined
    | NothingToReplay
    | RecordedElements
    | Irreproducible
    | ProgramSeen
    | Edited
    | RanOn
    | Refreshed
    | Completed
    | Note
    | Fact
)


def all_of(kind: type[T], seen: Iterable[object]) -> list[T]:
    return [each for each in seen if isinstance(each, kind)]


def last_of(kind: type[T], seen: Iterable[object]) -> T | None:
    return next(reversed(all_of(kind, seen)), None)
