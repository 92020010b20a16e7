"""What the goldens exercise, out of what there is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

#: The things that are counted, by their key in JSON.
SUBJECTS = {
    "ops": "TensorFlow ops",
    "opcodes": "HLO opcodes",
    "dtypes": "dtypes",
    "layers": "Keras layers",
}

#: Names, by subject.
Inventory = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class CaseCoverage:
    case: str
    exercised: Inventory = field(default_factory=dict)
    #: Why only its stored module was counted, and not its traced graph or its layers.
    untraced: str = ""
    #: Why it has no reference, and so covers nothing.
    skipped: str = ""
    error: str = ""


@dataclass(frozen=True)
class Tally:
    #: The cases that exercise each name.
    covered: Mapping[str, tuple[str, ...]]
    missing: tuple[str, ...]

    @property
    def total(self) -> int:
        return len(self.covered) + len(self.missing)

    @property
    def percent(self) -> float:
        return 100 * len(self.covered) / self.total if self.total else 0.0


@dataclass(frozen=True)
class Coverage:
    #: All that this TensorFlow and Keras offer.
    offered: Inventory
    cases: Sequence[CaseCoverage]

    def tally(self, subject: str) -> Tally:
        users = {
            name: tuple(each.case for each in self.cases if name in each.exercised.get(subject, ()))
            for name in sorted(self.offered[subject])
        }
        return Tally(
            {name: cases for name, cases in users.items() if cases},
            tuple(name for name, cases in users.items() if not cases),
        )
