"""What a case says about itself. A golden stores it, so that a replay honours it too."""

import fnmatch
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any

from xla_golden.cases import versions as version_ranges
from xla_golden.cases.expectations import Count, Expectation, NamedRule, counts_and_rules
from xla_golden.cases.limits import Names, admits, as_names
from xla_golden.errors import suggestion

#: Faults of the toolchain, which `Known` may cover. The other kinds are the project's to mend.
DECLARABLE_KINDS = ("outputs", "lowering", "compile-error", "crash", "timeout", "no-reference")
ARCHITECTURES = ("x86_64", "aarch64", "arm64")
_SIZE = re.compile(r"(?i)(\d[\d_]*(?:\.\d+)?(?:e\+?\d+)?) ?(?:(?:([KMGT])(i)?)?B)?")


def matches(pattern: str, output: str | None) -> bool:
    """Whether a declaration's name for an output, which may be a glob, takes this one in."""
    return output is not None and (pattern == output or fnmatch.fnmatchcase(output, pattern))


def covers(patterns: Names, output: str | None) -> bool:
    """Whether any of the names does. With no name, a declaration is for every output."""
    return not patterns or any(matches(pattern, output) for pattern in patterns)


def _normalize(declaration: Any, *name_fields: str) -> None:
    if not isinstance(declaration.reason, str) or not declaration.reason.strip():
        raise ValueError(f"xg.{type(declaration).__name__} needs a reason: say why in a sentence")
    for name in name_fields:
        object.__setattr__(declaration, name, as_names(getattr(declaration, name)))


@dataclass(frozen=True)
class Known:
    """A known fault: its findings become `known`, and the case fails once it no longer occurs.

    A fault in values covers only the elements that were wrong when the case was recorded.
    An empty limit, such as `platforms`, means "all".
    """

    kind: str
    reason: str
    link: str | None = None
    _: KW_ONLY
    outputs: Names = ()
    #: A regular expression to search for in the finding's message.
    match: str | None = None
    platforms: Names = ()
    configs: Names = ()
    #: "x86_64", "aarch64" (Linux on Arm) or "arm64" (macOS).
    architectures: Names = ()
    #: Ranges of the compiler's version, such as "<2.20" or "jaxlib>=0.10"; any may hold.
    versions: Names = ()
    #: False only for a crash or hang that comes and goes.
    strict: bool = True
    #: Whether it covers every element, for a fault in values that cannot be recorded here.
    whole_outputs: bool = False

    def __post_init__(self) -> None:
        _normalize(self, "outputs", "platforms", "configs", "architectures", "versions")
        if self.kind not in DECLARABLE_KINDS:
            raise ValueError(
                f"'{self.kind}' findings cannot be declared known. "
                + suggestion(self.kind, DECLARABLE_KINDS)
            )
        if not self.strict and self.kind not in ("crash", "timeout"):
            raise ValueError("only a crash or a timeout may have strict=False")
        if (self.outputs or self.whole_outputs) and self.kind not in ("outputs", "lowering"):
            given = "outputs" if self.outputs else "whole_outputs"
            raise ValueError(f"a '{self.kind}' concerns the whole case: leave out {given}=")
        for name in set(self.architectures) - set(ARCHITECTURES):
            raise ValueError(
                f"there is no architecture '{name}'. {suggestion(name, ARCHITECTURES)}"
            )
        for versions in self.versions:
            version_ranges.contains(versions, "any 0")
        try:
            re.compile(self.match or "")
        except re.error as error:
            raise ValueError(f"match={self.match!r} is no regular expression: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """Replaces the measured budget of float outputs by `atol + rtol * |expected|`."""

    reason: str
    rtol: float = 0.0
    atol: float = 0.0
    outputs: Names = ()

    def __post_init__(self) -> None:
        _normalize(self, "outputs")
        for name in ("rtol", "atol"):
            object.__setattr__(self, name, float(getattr(self, name)))
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and not negative")


@dataclass(frozen=True)
class Weak:
    """Says that these outputs (by default, all) are constant, empty, NaN or unstable by design."""

    reason: str
    _: KW_ONLY
    outputs: Names = ()

    def __post_init__(self) -> None:
        _normalize(self, "outputs")


@dataclass(frozen=True)
class Capacity:
    """The memory of one device, in bytes or as "80 GB" or "16 GiB". The program must fit in it."""

    size: int | str
    _: KW_ONLY
    platforms: Names = ()
    configs: Names = ()

    def __post_init__(self) -> None:
        for name in ("platforms", "configs"):
            object.__setattr__(self, name, as_names(getattr(self, name)))
        if self.bytes <= 0:
            raise ValueError(f'a capacity is bytes, or such a text as "80 GB", not {self.size!r}')

    @property
    def bytes(self) -> int:
        if not (found := _SIZE.fullmatch(str(self.size).strip())):
            return 0
        base, power = 1024 if found[3] else 1000, " KMGT".index((found[2] or " ").upper())
        return int(float(found[1].replace("_", "")) * base**power)


@dataclass(frozen=True)
class Declarations:
    tags: tuple[str, ...] = ()
    known: tuple[Known, ...] = ()
    tolerances: tuple[Tolerance, ...] = ()
    weak: tuple[Weak, ...] = ()
    counts: tuple[Count, ...] = ()
    rules: tuple[NamedRule, ...] = ()
    #: The config whose flags the case needs, under whichever config it runs.
    config: str = ""
    capacities: tuple[Capacity, ...] = ()
    #: XLA's flags that a capture's command set for the program.
    flags: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        tags: Names = (),
        known: Known | Iterable[Known] = (),
        tolerance: Tolerance | Iterable[Tolerance] = (),
        weak: str | Weak | Iterable[Weak] = (),
        expect: Expectation | Iterable[Expectation] = (),
        config: str = "",
        capacity: int | str | Capacity | Iterable[Capacity] = (),
    ) -> "Declarations":
        """From the forms that users write: one or several of each."""
        if not isinstance(config, str):
            raise TypeError(f"config= takes the name of one config, got {config!r}")
        counts, rules = counts_and_rules(expect)
        return cls(
            tuple(sorted(set(as_names(tags)))),
            _several(known, Known, "known"),
            _several(tolerance, Tolerance, "tolerance"),
            _several(Weak(weak) if isinstance(weak, str) else weak, Weak, "weak"),
            counts,
            tuple(rule.named() for rule in rules),
            config,
            _several(
                Capacity(capacity) if isinstance(capacity, int | float | str) else capacity,
                Capacity,
                "capacity",
            ),
        )

    def stored(self) -> dict[str, Any]:
        """Returns the fields for a file. The optional ones are left out where they are empty."""
        optional = ("counts", "rules", "config", "capacities", "flags")
        fields = {key: value for key, value in asdict(self).items() if value or key not in optional}
        for known in (each for each in fields["known"] if not each["whole_outputs"]):
            del known["whole_outputs"]
        return fields

    def expectations(self, platform: str, config: str, optimizes: bool) -> list[Count | NamedRule]:
        """Returns the rules about the HLO that apply there.

        Under `default`, so do those that name the config that the case needs.
        """
        every: list[Count | NamedRule] = [*self.counts, *self.rules]
        return [
            each
            for each in every
            if each.applies(platform, config, optimizes)
            or (
                config == "default"
                and self.config in each.configs
                and each.applies(platform, self.config, optimizes)
            )
        ]

    def capacity_on(self, platform: str, config: str) -> Capacity | None:
        """Returns the smallest that applies there."""
        own = (
            e
            for e in self.capacities
            if admits(e.platforms, platform) and admits(e.configs, config)
        )
        return min(own, key=lambda each: each.bytes, default=None)

    def tolerance_of(self, output: str) -> Tolerance | None:
        return next((t for t in self.tolerances if covers(t.outputs, output)), None)

    def means_weak(self, output: str | None) -> bool:
        return any(covers(weak.outputs, output) for weak in self.weak)

    def unmatched_names(self, outputs: Collection[str]) -> list[str]:
        """Returns the names and globs in `outputs=` that match none of these."""
        groups: tuple[Known | Tolerance | Weak, ...] = (*self.known, *self.tolerances, *self.weak)
        named = {name for declared in groups for name in declared.outputs}
        return sorted(name for name in named if not any(matches(name, each) for each in outputs))


def _several(given: Any, kind: type, argument: str) -> tuple[Any, ...]:
    listed = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(item, kind) for item in listed):
        raise TypeError(f"{argument}= takes an xg.{kind.__name__} or a list of them, got {given!r}")
    return listed
