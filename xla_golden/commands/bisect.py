"""`bisect`: finds the release or the night in which a case changed."""

import enum
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import typer

from xla_golden import hlo
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import COSTS, Settings
from xla_golden.commands import _builds, _environments
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._builds import BuildRunner, Compiled, survey
from xla_golden.commands._environments import Build, Compiler, builds_between
from xla_golden.commands._uv import NoIndexError
from xla_golden.commands.bench import sides
from xla_golden.engine import listing
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import json_report
from xla_golden.verdict.finding import FATAL_KINDS, Kind
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run

#: In the order in which they are tried, where the user names none.
FAULTS = (
    Kind.OUTPUTS,
    Kind.CRASH,
    Kind.TIMEOUT,
    Kind.COMPILE_ERROR,
    Kind.LOWERING,
    Kind.HLO_EXPECTATION,
    Kind.COST,
)
_NAMES = (*FAULTS, Kind.OPTIMIZED_HLO, Kind.LOWERED_HLO, *COSTS, *sides.MEASURES)
_RANGE = typer.Option(metavar="GOOD..BAD", help="Each a version, nightly or a wheel's path.")
#: Not the dots of "../dist/x.whl".
_DOTS = re.compile(r"(?<=[^./])\.\.")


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
class Follow:
    """The value of `--follow`."""

    #: Empty for any fault.
    name: str = ""
    #: For a cost, the growth that is still good.
    percent: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Follow":
        name, equals, percent = text.partition("=")
        if text and name not in _NAMES:
            raise UsageError(f"--follow cannot follow '{name}'. {suggestion(name, _NAMES)}")
        if equals and not (
            name in (*COSTS, *sides.MEASURES) and re.fullmatch(r"\d+\.?\d*%?", percent)
        ):
            raise UsageError(f"--follow takes COST=PERCENT, such as flops=5, not '{text}'.")
        return cls(name, float(percent.rstrip("%")) if equals else None)


@dataclass(frozen=True)
class Criterion:
    #: In words, such as "the 'crash' fault".
    what: str
    judge: Callable[[Compiled], Verdict]


def criterion_for(wanted: Follow, one: Compiled, other: Compiled) -> Criterion:
    """Returns what makes one of two builds bad and the other good; if it can, `other` bad."""
    for each in _candidates(wanted, one, other):
        if {each.judge(one).state, each.judge(other).state} == {State.GOOD, State.BAD}:
            return each
    ends = (f"{end.result.platform}: {_summary(wanted, end)}" for end in (one, other))
    hint = "" if wanted.name else " To follow the HLO, a cost or a time, use --follow."
    if one.times and other.times:
        change = sides.change(one.times, other.times, wanted.name)
        hint = f" The second is {sides.in_words(change)}."
    raise UsageError(
        f"The two ends cannot be told apart by {wanted.name or 'any fault'}. Choose others.{hint}\n"
        + "\n".join(ends)
    )


def _candidates(wanted: Follow, one: Compiled, other: Compiled) -> Iterator[Criterion]:
    if wanted.name in COSTS:
        yield from _cost(wanted, one, other)
    elif wanted.name in sides.MEASURES:
        yield from (_time(wanted, *ends) for ends in ((one, other), (other, one)))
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


def _fault(kind: Kind, outputs: set[str | None]) -> Criterion:
    def judge(seen: Compiled) -> Verdict:
        result = seen.result
        if shown := outputs & _faulty(seen, kind):
            found = next(f for f in result.findings if f.kind == kind and f.output in shown)
            return Verdict(State.BAD, found.message.partition("\n")[0])
        if seen.would_show(kind):
            return Verdict(State.GOOD)
        return Verdict(State.SKIPPED, seen.summary())

    return Criterion(f"the '{kind}' fault", judge)


def _hlo(kind: Kind, good: Compiled) -> Criterion:
    def content(snapshot: hlo.Snapshot) -> str | None:
        return snapshot.body if kind is Kind.OPTIMIZED_HLO else snapshot.notes.get("program")

    def judge(seen: Compiled) -> Verdict:
        if not seen.snapshot or not good.snapshot:
            return Verdict(State.SKIPPED, seen.summary())
        if content(seen.snapshot) == content(good.snapshot):
            return Verdict(State.GOOD)
        changes = hlo.compare(good.snapshot, seen.snapshot).changes
        return Verdict(State.BAD, changes[0].text if kind is Kind.OPTIMIZED_HLO else "")

    return Criterion(f"the change of the {kind.removesuffix('-hlo')} HLO", judge)


def _cost(wanted: Follow, good: Compiled, bad: Compiled) -> Iterator[Criterion]:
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

    yield Criterion(f"the change of {wanted.name}", judge)


def _time(wanted: Follow, good: Compiled, bad: Compiled) -> Criterion:
    """Without a percentage, a build is bad from half way to the bad end. One that may be either is
    skipped."""
    assert good.times and bad.times
    fast, whole = good.times, sides.change(good.times, bad.times, wanted.name)
    half = math.sqrt(whole.factor.median) - 1 if whole.factor else 0
    limit = max(half, sides.MAX_SLOWDOWN) if wanted.percent is None else wanted.percent / 100

    def judge(seen: Compiled) -> Verdict:
        assert seen.times
        if seen is good and wanted.name in fast.samples:
            return Verdict(State.GOOD, _summary(wanted, seen))
        change = sides.change(fast, seen.times, wanted.name, limit)
        states = {"slower": State.BAD, "same": State.GOOD, "faster": State.GOOD}
        words = sides.in_words(change) if change.factor else _summary(wanted, seen)
        return Verdict(states.get(change.verdict, State.SKIPPED), words)

    return Criterion(f"the longer {wanted.name}", judge)


def _summary(wanted: Follow, seen: Compiled) -> str:
    if seen.times:
        seconds = seen.times.seconds(wanted.name)
        return f"{wanted.name} {1000 * seconds:.3g} ms" if seconds else seen.times.reason
    if wanted.name not in COSTS or not seen.snapshot:
        return seen.summary()
    count = seen.costs.get(wanted.name)
    return f"{wanted.name} " + ("could not be counted" if count is None else f"{count:,}")


@dataclass
class Search:
    """`good` may be the newer build, which is the case where a fault went."""

    good: Build
    bad: Build
    #: Every build that was tried, in order.
    tried: dict[Build, Verdict] = field(default_factory=dict)

    @property
    def ends(self) -> tuple[Build, Build]:
        """The older and the newer."""
        older, newer = sorted((self.good, self.bad), key=lambda each: each.version)
        return older, newer

    @property
    def undecided(self) -> list[Build]:
        """The builds between the ends that could not tell."""
        skipped = [each for each, verdict in self.tried.items() if verdict.state is State.SKIPPED]
        return self._within(skipped)

    def narrow(self, builds: Sequence[Build], judge: Callable[[Build], Verdict]) -> None:
        while left := [each for each in self._within(builds) if each not in self.tried]:
            build = left[len(left) // 2]
            self.tried[build] = verdict = judge(build)
            if verdict.state is State.GOOD:
                self.good = build
            elif verdict.state is State.BAD:
                self.bad = build

    def _within(self, builds: Sequence[Build]) -> list[Build]:
        older, newer = self.ends
        inside = (each for each in builds if older.version < each.version < newer.version)
        return sorted(inside, key=lambda each: each.version)


@dataclass(frozen=True)
class Bisection:
    search: Search
    #: What was followed, in words.
    what: str
    #: The case's result under the bad one of the two neighbours.
    result: Result


def _checked(runner: BuildRunner, job: _builds.Job, repeat: int, build: Build) -> Compiled:
    """Checks the case `repeat` times, and returns one result with the findings of them all."""
    surveys = runner.run([(build, job)] * repeat)
    runs = [compiled for each in surveys for compiled in each.cases]
    findings = {(f.kind, f.output, f.severity): f for run in runs for f in run.result.findings}
    worst = max(runs, key=lambda run: len(run.result.findings))
    return replace(worst, result=replace(worst.result, findings=tuple(findings.values())))


def bisect(
    check: Callable[[Build], Compiled], wanted: Follow, ends: Sequence[Build], nightly: bool
) -> Bisection:
    """Searches the releases, then the nights. Prints each verdict as soon as it is known."""
    check = functools.cache(check)
    criterion = criterion_for(wanted, *map(check, ends))

    def judge(build: Build) -> Verdict:
        try:
            verdict = criterion.judge(check(build))
        except NoIndexError:
            raise
        except UsageError as error:
            verdict = Verdict(State.SKIPPED, " ".join(str(error).split())[:400])
        output.show(f"{verdict.state:8} {build.label:20} {verdict.reason}".rstrip())
        return verdict

    tried = {end: judge(end) for end in ends}
    good, bad = ends if tried[ends[0]].state is State.GOOD else reversed(ends)
    search = Search(good, bad, tried)
    # Nights are built from the main branch, and a release from one that left it earlier.
    by_night = [end.version.is_devrelease for end in ends]
    for nights in [False] * (not all(by_night)) + [True] * (nightly or all(by_night)):
        search.narrow(list(builds_between(*search.ends, nights)), judge)
    return Bisection(search, criterion.what, check(search.bad).result)


def conclusion(found: Bisection, nightly: bool) -> str:
    search = found.search
    older, newer = search.ends
    verb = "came" if newer is search.bad else "went"
    if undecided := ", ".join(each.label for each in search.undecided):
        answer = f"{verb} after {older}, and by {newer.label}. These could not tell: {undecided}."
    else:
        answer = f"{verb} in {newer}. The last build before it is {older.label}."
    lines = [f"{found.result.case}: {found.what} {answer}"]
    if nightly and not older.version.is_devrelease:
        lines.append("The package index has no earlier night that could be tried.")
    elif nightly and not newer.version.is_devrelease:
        lines.append(
            "No later night is in the package index. It may be a change to the release alone."
        )
    return "\n".join(lines)


def render_json(found: Bisection) -> str:
    search = found.search
    bisection = {
        "last_good": search.good.label,
        "first_bad": search.bad.label,
        "followed": found.what,
        "undecided": [each.label for each in search.undecided],
        "tried": [
            {"build": build.label, "state": verdict.state, "reason": verdict.reason}
            for build, verdict in search.tried.items()
        ],
    }
    report = json_report.fields_of(Run((found.result,)))
    report["results"][0]["bisection"] = report["bisection"] = bisection
    return json_report.dumps(report)


def command(
    case: Annotated[str, typer.Argument(help="One recorded case.")],
    tensorflow: Annotated[str | None, _RANGE] = None,
    jaxlib: Annotated[str | None, _RANGE] = None,
    nightly: Annotated[
        bool, typer.Option("--nightly", help="Go on from the releases to the nightly builds.")
    ] = False,
    follow: Annotated[
        str,
        typer.Option(
            help="A kind of finding, such as crash or optimized-hlo, a cost, such as flops or "
            "flops=5, or time or compile-time. By default, a fault that only one end has.",
            show_default=False,
        ),
    ] = "",
    platform: Annotated[str | None, typer.Option(help="By default, the compiler's CPU.")] = None,
    config: Annotated[str, typer.Option(help="Named compiler settings.")] = "default",
    repeat: Annotated[
        int, typer.Option(min=1, help="Checks under each build, for a fault that comes and goes.")
    ] = 1,
    timeout: options.Timeout = None,
    extras: _builds.Extras = None,
    json_file: options.Json = None,
) -> None:
    """Find the release, or the night, in which a case's fault, HLO, cost or time changed."""
    output.clear(json_file)
    if (tensorflow is None) == (jaxlib is None):
        raise UsageError("Give either --tensorflow GOOD..BAD or --jaxlib GOOD..BAD.")
    compiler = Compiler.JAXLIB if tensorflow is None else Compiler.TENSORFLOW
    settings, wanted = options.settings_with(timeout=timeout), Follow.parse(follow)
    if wanted.name not in ("", *FAULTS):
        _builds.refuse_user_flags("bisect")
    names = [platform or compiler.default_platform]
    platforms = _builds.platforms_by_compiler(settings, [compiler], names, [config])[compiler]
    request = options.request_of([_one_case(settings, case)], None, names, [config])
    ends = [each.for_platforms(platforms) for each in _ends(compiler, tensorflow or jaxlib or "")]
    job = functools.partial(survey, settings, request, timed=wanted.name in sides.MEASURES)
    with output.progress_bar() as progress, _environments.spare_folder() as spare:
        runner = BuildRunner(settings, extras or (), progress, spare)
        found = bisect(functools.partial(_checked, runner, job, repeat), wanted, ends, nightly)
    output.show(f"\n{conclusion(found, nightly)}")
    if json_file:
        output.write(json_file, render_json(found))


def _one_case(settings: Settings, pattern: str) -> str:
    try:
        ids = [each.id for each in Selection((pattern,)).apply(listing.in_goldens(settings))]
    except UsageError as error:
        raise UsageError(f"{error} `bisect` needs a case that is recorded.") from error
    if len(ids) > 1:
        raise UsageError(f"'{pattern}' matches {len(ids)} cases. Name one, such as {ids[0]}.")
    return ids[0]


def _ends(compiler: Compiler, text: str) -> list[Build]:
    if len(names := _DOTS.split(text, maxsplit=1)) != 2:
        raise UsageError(f"--{compiler} takes two builds as GOOD..BAD, not '{text}'.")
    good, bad = (_environments.parse_build(compiler, name) for name in names)
    if good.version == bad.version:
        raise UsageError(f"Both ends are {good}. Use `compare` for two builds of one version.")
    return [good, bad]
