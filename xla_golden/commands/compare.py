"""`compare`: what two configs, platforms or builds make of the same cases."""

import enum
import functools
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated

import typer

from xla_golden import hlo
from xla_golden.cases.settings import COSTS, Settings
from xla_golden.commands import _builds, _environments
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._builds import Compiled
from xla_golden.commands._environments import Build, Compiler
from xla_golden.commands.bench import fusions
from xla_golden.commands.bench import sides as timing
from xla_golden.commands.bench.measurements import Change
from xla_golden.engine import setups, snapshots, suite
from xla_golden.errors import UsageError
from xla_golden.hlo.comparison import COUNTS, TRAFFIC
from xla_golden.reports import document, formats, json_report, terminal
from xla_golden.reports.document import STATUS_TONES, Document, Entry, Section, Table, Tone, worst
from xla_golden.reports.text import counted, first_few
from xla_golden.verdict import judge
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Fact, Finding, Kind, rated
from xla_golden.verdict.result import Result

_PAIR = typer.Option(metavar="A[,B]", help="One for both sides, or before and after.")


@dataclass(frozen=True)
class Side:
    platform: str
    config: str
    #: None for the environment in use.
    build: Build | None

    def __str__(self) -> str:
        place = f"{self.platform}@{self.build.label}" if self.build else self.platform
        return place if self.config == "default" else f"{place}, {self.config}"


def _sides(settings: Settings, options: Mapping[str, Sequence[str] | None]) -> tuple[Side, Side]:
    """`options` has the values of each option by its name: one for both sides, or two."""
    given = {
        option: _environments.split_commas(texts) for option, texts in options.items() if texts
    }
    for option, values in given.items():
        if len(values) > 2:
            raise UsageError(f"--{option} takes BEFORE,AFTER, and not {len(values)} values.")
    if all(len(values) == 1 for values in given.values()):
        raise UsageError(
            "Give one option two values, such as --config default,O0 or --tensorflow "
            "installed,nightly."
        )
    compilers = [each for each in Compiler if each in given]
    in_settings = (platform for platform, _ in setups.pairs(settings, (), ()))
    fitting = [each.name for each in in_settings if not compilers or Compiler.of(each) in compilers]
    names = given.get("platform") or fitting[:1] or [compilers[0].default_platform]
    configs = given.get("config", ["default"])
    sides = []
    for end in (0, -1):
        ((platform, _),) = setups.pairs(settings, [names[end]], [configs[end]])
        texts = given.get(compiler := Compiler.of(platform))
        build = texts and _environments.parse_build(compiler, texts[end]).for_platforms([platform])
        sides.append(Side(platform.name, configs[end], build or None))
    for compiler in compilers:
        others = [s.platform for s in sides if not s.build or s.build.compiler is not compiler]
        if len(others) + len(given[compiler]) > 2:
            raise UsageError(
                f"Platform '{others[0]}' does not use {compiler.shown}, so its version changes "
                "nothing. Choose another with --platform."
            )
    return sides[0], sides[1]


class Outcome(enum.StrEnum):
    """Of one case. The first that applies is its status."""

    #: It has an error afterwards, or can no longer be checked.
    FAIL = enum.auto()
    #: A fault has gone.
    FIXED = enum.auto()
    #: Its optimized HLO differs, or a declared fault has come.
    CHANGED = enum.auto()
    #: A side gave no optimized HLO.
    SKIP = enum.auto()
    UNCHANGED = enum.auto()


@dataclass(frozen=True)
class CaseComparison:
    case: str
    before: Compiled
    #: Its result alone decides whether the case fails.
    after: Compiled
    #: Errors and declared faults that only `after` has.
    came: tuple[Finding, ...]
    #: Errors that both sides have.
    stayed: tuple[Finding, ...]
    #: Errors and declared faults of `before`, which `after` would have shown and does not.
    went: tuple[Finding, ...]
    #: None if the optimized HLO is the same, or a side has none.
    change: HloChange | None
    #: Those that were counted on both sides, by their names in the settings.
    costs: dict[str, tuple[int, int]]

    @property
    def compared(self) -> bool:
        return bool(self.before.snapshot and self.after.snapshot)

    @property
    def times(self) -> list[Change]:
        """Its run time and its compile time. Empty without `--time`."""
        old, new = self.before.times, self.after.times
        return [timing.change(old, new, each) for each in timing.MEASURES] if old and new else []

    @property
    def slower_ops(self) -> list[fusions.Slower]:
        old, new = self.before.times, self.after.times
        is_slower = old and new and self.times[0].verdict == "slower"
        return fusions.slower(old.ops, new.ops) if is_slower and old and new else []

    @property
    def broke(self) -> bool:
        return any(each.severity == "error" for each in self.came)

    @property
    def outcome(self) -> Outcome:
        if judge.exit_status([self.after.result]) == 1:
            return Outcome.FAIL
        if self.went:
            return Outcome.FIXED
        if self.change or self.came or any(each.verdict == "slower" for each in self.times):
            return Outcome.CHANGED
        return Outcome.UNCHANGED if self.compared else Outcome.SKIP


@dataclass(frozen=True)
class Total:
    """One cost, over the cases in which both sides counted it."""

    cases: int
    before: int
    after: int
    #: The geometric mean of after / before, in which a small case counts as much as a large one.
    #: A case with a zero is left out, and it is None if that leaves none.
    mean_ratio: float | None
    #: In how many cases it did.
    grew: int
    shrank: int


def of_case(before: Compiled, after: Compiled) -> CaseComparison:
    after = replace(after, result=_as_owed(before.result, after.result))
    old, new = _faults(before), _faults(after)
    change = None
    if before.snapshot and after.snapshot and before.snapshot.body != after.snapshot.body:
        pair = before.snapshot, after.snapshot
        change = snapshots.hlo_change("optimized HLO", *pair, hlo.compare(*pair))
    exchanges = any(side.costs.get("collectives") for side in (before, after))
    names = (cost for cost in COSTS if exchanges or cost not in TRAFFIC)
    counts = ((cost, before.costs.get(cost), after.costs.get(cost)) for cost in names)
    return CaseComparison(
        after.result.case,
        before,
        after,
        came=tuple(each for key, each in new.items() if key not in old),
        stayed=tuple(each for key, each in new.items() if key in old and each.severity == "error"),
        went=tuple(f for key, f in old.items() if key not in new and after.would_show(f.kind)),
        change=change,
        costs={cost: (a, b) for cost, a, b in counts if a is not None and b is not None},
    )


def totals(cases: Sequence[CaseComparison]) -> dict[str, Total]:
    found = {}
    for cost in COSTS:
        if pairs := [each.costs[cost] for each in cases if cost in each.costs]:
            ratios = [after / before for before, after in pairs if before and after]
            found[cost] = Total(
                len(pairs),
                sum(before for before, _ in pairs),
                sum(after for _, after in pairs),
                statistics.geometric_mean(ratios) if ratios else None,
                grew=sum(after > before for before, after in pairs),
                shrank=sum(after < before for before, after in pairs),
            )
    return found


def _as_owed(before: Result, after: Result) -> Result:
    """Returns `after` as a comparison sees it, which differs from a check in two ways.

    What was checked before is owed now, so a new skip is an error. And a declared fault that has
    gone is none.
    """
    findings = tuple(each for each in after.findings if each.kind != Kind.FIXED)
    if after.status == "skip" and before.status != "skip":
        findings += (rated(Fact(Kind.NOT_COMPARED, after.reason)),)
    only_fixed = after.status == "fail" and all(each.severity != "error" for each in findings)
    return replace(after, findings=findings, status="pass" if only_fixed else after.status)


def _faults(seen: Compiled) -> dict[tuple[str, str | None], Finding]:
    """Returns its errors and declared faults. Of two for one output, it keeps the error."""
    found = (f for f in seen.result.findings if f.severity != "warning" and f.kind != Kind.FIXED)
    return {(f.kind, f.output): f for f in sorted(found, key=lambda f: f.severity == "error")}


def _document(sides: Sequence[Side], cases: Sequence[CaseComparison], notes: list[str]) -> Document:
    news = (each for each in cases if each.outcome is not Outcome.UNCHANGED)
    shown = document.worst_first(map(_entry, news))
    tables = (_totals_table(totals(cases)), _cases_table(cases), _times_table(cases))
    compared = any(each.compared for each in cases)
    return Document(
        f"Before: `{sides[0]}`. After: `{sides[1]}`",
        " ".join(_verdict(cases)),
        worst([*(each.tone for each in shown), "good" if compared else "warn"]),
        shown,
        notes,
        tuple(each for each in tables if each.rows),
    )


def _as_json(sides: Sequence[Side], cases: Sequence[CaseComparison], notes: list[str]) -> str:
    rows = [
        {
            "case": each.case,
            "status": each.outcome,
            "compilers": [each.before.result.compiler, each.after.result.compiler],
            "came": [asdict(finding) for finding in each.came],
            "stayed": [asdict(finding) for finding in each.stayed],
            "went": [asdict(finding) for finding in each.went],
            "hlo": each.change and asdict(each.change),
            "costs": each.costs,
            "times": {
                c.label: {"verdict": c.verdict, "factor": c.factor and asdict(c.factor)}
                for c in each.times
            },
            "slower_ops": [op._asdict() for op in each.slower_ops],
        }
        for each in cases
    ]
    return json_report.dumps(
        {
            "before": str(sides[0]),
            "after": str(sides[1]),
            "totals": {cost: asdict(total) for cost, total in totals(cases).items()},
            "notes": notes,
            "cases": rows,
        }
    )


def _verdict(cases: Sequence[CaseComparison]) -> Iterator[str]:
    outcomes = Counter(each.outcome for each in cases)
    broke, compared = sum(e.broke for e in cases), sum(e.compared for e in cases)
    changed = sum(each.change is not None for each in cases)
    verdicts = Counter(each.times[0].verdict for each in cases if each.times)
    counts = {
        "{} broke.": broke,
        "{} failed on both sides.": outcomes[Outcome.FAIL] - broke,
        "A declared fault came in {}.": sum(bool(e.came) and not e.broke for e in cases),
        "A fault went in {}.": sum(bool(each.went) for each in cases),
        "{} got slower.": verdicts["slower"],
        "The time of {} is unsure.": verdicts["unsure"],
        "{} could not be timed.": verdicts["lost"] + verdicts["new"],
    }
    yield from (words.format(counted(count, "case")) for words, count in counts.items() if count)
    if compared:
        yield f"The HLO changed in {changed or 'none'} of {counted(compared, 'case')}."
    if left := len(cases) - compared:
        yield f"The HLO of {counted(left, 'case')} could not be compared."


def _entry(case: CaseComparison) -> Entry:
    sections = [
        *(_fault(f, "new", "bad" if f.severity == "error" else "warn") for f in case.came),
        *(_fault(each, "on both sides", "bad") for each in case.stayed),
        *(_fault(each, "gone", "good") for each in case.went),
    ]
    if case.change:
        sections.append(
            document.section("hlo", "note", "the optimized HLO differs", "", case.change)
        )
    for change in (each for each in case.times if each.verdict == "slower"):
        ops = case.slower_ops if change.label == timing.RUN_TIME else []
        lines = (
            f"`{op.name}`: {_in_ms(op.before)} → {_in_ms(op.after)}"
            + (f", from {', '.join(first_few(op.places, 4))}" if op.places else "")
            for op in ops
        )
        message = "\n".join([f"its {change.label} is {timing.in_words(change)}", *lines])
        sections.append(document.section("time", "warn", message, f"the {change.label} grew"))
    if not (sections or case.compared):
        lacking = (case.before if case.after.snapshot else case.after).summary()
        sections.append(document.section("skip", "quiet", f"not compared: {lacking}"))
    before, after = (
        document.outputs_in_words(side.result) or "not run" for side in (case.before, case.after)
    )
    return Entry(
        case.case,
        case.outcome,
        worst([STATUS_TONES[case.outcome], *(each.tone for each in sections if case.came)]),
        before if before == after else f"{before} → {after}",
        sorted(sections, key=lambda each: each.urgency),
    )


def _fault(finding: Finding, when: str, tone: Tone) -> Section:
    if finding.severity == "known":
        when += ", declared"
    message = f"{finding.kind} ({when}): {finding.message}"
    group = f"`{finding.kind}` findings ({when})"
    return document.section(finding.kind, tone, message, group, finding.evidence)


def _totals_table(found: dict[str, Total]) -> Table:
    rows = (
        (
            cost,
            f"{total.before:,}",
            f"{total.after:,}",
            _percent(total.before, total.after),
            "" if total.mean_ratio is None else _percent(1, round(total.mean_ratio, 9)),
            *(f"{count:,}" for count in (total.grew, total.shrank, total.cases)),
        )
        for cost, total in found.items()
    )
    columns = ("cost", "before", "after", "change", "geometric mean", "grew in", "shrank in", "of")
    return Table("Costs in all", columns, tuple(rows))


def _cases_table(cases: Sequence[CaseComparison]) -> Table:
    """Has a row for each case in which a cost moved, with the largest move first."""

    def largest_move(case: CaseComparison) -> float:
        return max((abs(math.log((b + 1) / (a + 1))) for a, b in case.costs.values()), default=0)

    moved = [each for each in cases if any(a != b for a, b in each.costs.values())]
    costs = [cost for cost in COSTS if any(cost in each.costs for each in moved)]
    rows = (
        (document.one_line(each.case), *(_moved(cost, each.costs.get(cost)) for cost in costs))
        for each in sorted(moved, key=largest_move, reverse=True)
    )
    return Table("Costs that moved", ("case", *costs), tuple(rows))


def _times_table(cases: Sequence[CaseComparison]) -> Table:
    rows, remarks = [], []
    for each in cases:
        if (old := each.before.times) and (new := each.after.times):
            for change in each.times:
                seconds = (_in_ms(side.seconds(change.label)) for side in (old, new))
                rows.append((each.case, change.label, *seconds, timing.in_words(change)))
            remarks += [f"`{each.case}`: {why}" for why in {old.reason, new.reason} - {""}]
    return Table("Times", ("case", "measure", "before", "after", "verdict"), rows, remarks)


def _in_ms(seconds: float | None) -> str:
    return "?" if seconds is None else f"{float(f'{1000 * seconds:.3g}'):g} ms"


def _moved(cost: str, counts: tuple[int, int] | None) -> str:
    if counts is None:
        return "" if cost in TRAFFIC else "?"
    before, after = counts
    if before != after and (cost in COUNTS or not before):
        return f"{before:,} → {after:,}"
    return _percent(before, after)


def _percent(before: float, after: float) -> str:
    if before == after:
        return "="
    if not before:
        return "from 0"
    change = 100 * (after / before - 1)
    decimals = max(1, -math.floor(math.log10(abs(change) or 1)))  # "+0.0%" would say nothing
    return f"{change:+.{decimals}f}%"


def command(
    cases: options.Cases = None,
    config: Annotated[list[str] | None, _PAIR] = None,
    platform: Annotated[list[str] | None, _PAIR] = None,
    tensorflow: _builds.TensorFlows = None,
    jaxlib: _builds.Jaxlibs = None,
    time: Annotated[
        bool, typer.Option("--time", help="Time both sides, and name the fusions that got slower.")
    ] = False,
    tag: options.Tags = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    extras: _builds.Extras = None,
    json_file: options.Json = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
) -> None:
    """Compare two configs, platforms or builds: what broke, which HLO changed, and the costs."""
    files = output.ReportFiles(json=json_file, html=html_file, markdown=markdown_file)
    settings = options.settings_with(timeout=timeout)
    _builds.refuse_user_flags("compare")
    given = {"config": config, "platform": platform, "tensorflow": tensorflow, "jaxlib": jaxlib}
    both = _sides(settings, given)
    request = options.request_of(cases, tag, None, None, jobs)
    with output.progress_bar() as progress:
        runner = _builds.BuildRunner(settings, extras or (), progress)
        before, after = _surveys(runner, request, both, time)
        compared = []
        for done, pair in enumerate(zip(before.cases, after.cases, strict=True)):
            progress("Comparing", done, len(after.cases))
            compared.append(of_case(*(_unless_same_compiler(seen, both) for seen in pair)))
    notes = []
    for side, survey in zip(both, (before, after), strict=True):
        others = Counter(
            each.result.compiler
            for each in survey.cases
            if side.build and _builds.is_by_another_compiler(each.result, side.build)
        )
        notes += [
            f"On `{side}`, {name} compiled {counted(n, 'case')}." for name, n in others.items()
        ]
    page, as_json = _document(both, compared, notes), _as_json(both, compared, notes)
    output.show(terminal.render_document(page))
    files.write({**formats.of_document(page), formats.Format.JSON: lambda: as_json})
    output.exit_unless_passed([each.after.result for each in compared])
    if not any(each.compared or each.went or each.came for each in compared):
        raise UsageError("No case gave optimized HLO on both sides, so nothing was compared.")
    if time and not any(change.factor for each in compared for change in each.times):
        raise UsageError("No case could be timed on both sides. The reasons are above.")


def _surveys(
    runner: _builds.BuildRunner, request: suite.Request, sides: tuple[Side, Side], timed: bool
) -> list[_builds.Survey]:
    """Returns one for each side, with the same cases in the same order."""
    jobs = []
    for side in sides:
        own = replace(request, platforms=(side.platform,), configs=(side.config,))
        job = functools.partial(_builds.survey, runner.settings, own, timed=timed, with_ops=timed)
        jobs.append((side.build, job))
    found = runner.run(jobs)
    before, after = ({seen.result.case for seen in each.cases} for each in found)
    if lonely := sorted(before ^ after):
        broken = (seen.summary() for each in found for seen in each.cases if seen.broken)
        raise UsageError(
            f"On {sides[lonely[0] in before]} there is no case {lonely[0]}. Record it, leave it "
            f"out, or give --with what its file imports. {next(broken, '')}"
        )
    return [replace(e, cases=sorted(e.cases, key=lambda seen: seen.result.case)) for e in found]


def _unless_same_compiler(seen: Compiled, sides: tuple[Side, Side]) -> Compiled:
    """Drops the HLO of a case that is compiled in just the same way on both sides."""
    before, after = sides
    if (
        (before.platform, before.config) == (after.platform, after.config)
        and after.build
        and _builds.is_by_another_compiler(seen.result, after.build)
    ):
        reason = f"{seen.result.compiler} compiles it on both sides"
        return Compiled(replace(seen.result, reason=reason), None)
    return seen
