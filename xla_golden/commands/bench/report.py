"""A benchmark in each report format, and back from JSON."""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple

from xla_golden.commands.bench.measurements import Bench, CaseBench, Change, Estimate, Timing
from xla_golden.reports import json_report
from xla_golden.reports.document import Document, Table, Tone
from xla_golden.reports.formats import Format, Report, of_document
from xla_golden.reports.text import counted

_COLUMNS = (
    "runtime",
    "trace",
    "lower",
    "compile",
    "first call",
    "steady",
    "95% interval",
    "speed-up",
    "peak memory",
    "XLA temp",
)
_VERDICTS = {
    "slower": "SLOWER",
    "faster": "faster",
    "same": "no slower",
    "unsure": "too noisy to judge",
    "lost": "LOST: the baseline has a time, and this run has none",
    "new": "not in the baseline",
}


def of_bench(bench: Bench) -> Report:
    return {**of_document(document(bench)), Format.JSON: lambda: json_report.dumps(asdict(bench))}


def document(bench: Bench) -> Document:
    """Has a table for each case. Failed ones come first, so that they are within any limit."""
    cases = sorted(bench.results, key=lambda each: not each.failed)
    unsure = any(change.verdict == "unsure" for change in bench.changes)
    tone: Tone = "bad" if cases[0].failed else "warn" if unsure else "good"
    tables = list(map(_table, cases))
    return Document("xla-golden bench", _verdict(bench), tone, (), _notes(bench), tables)


def _table(case: CaseBench) -> Table:
    timed = [(each, each.steady) for each in case.timings if each.steady]
    # Eager is often a hundred times slower, and would leave the other bars too short to compare.
    compiled = [steady.high for each, steady in timed if not each.runtime.startswith("eager")]
    end = min(max((s.high for _, s in timed), default=1), 1.5 * max(compiled, default=math.inf))
    slower = {change.label for change in case.changes if change.failed}
    bars: list[tuple[Tone, float, float, float]] = []
    for each, steady in timed:
        value, low, high = (round(100 * seconds / end, 2) for seconds in astuple(steady))
        bars.append(("bad" if each.label in slower else "note", value, low, high))
    rows = [_cells(*each) for each in timed]
    return Table(case.case, _COLUMNS, rows, list(_remarks(case)), bars)


def _remarks(case: CaseBench) -> Iterator[str]:
    if case.error or case.skipped:
        yield f"error: {case.error}" if case.error else f"skipped: {case.skipped}"
    for each in (each for each in case.timings if each.reason):
        why = {"wrong": " is wrong, so it gets no time", "unable": " cannot take it", "timed": ""}
        yield f"{'FAILED: ' * each.fault}{each.label}{why[each.status]}: {each.reason}"
    yield from map(_change, case.changes)


def _cells(timing: Timing, steady: Estimate) -> tuple[str, ...]:
    times = timing.trace, timing.lower, timing.compile, timing.first_call, steady.median
    return (
        timing.label,
        *(_scaled(each and each * 1e6, ("µs", "ms", "s")) for each in times),
        f"{steady.low / steady.median - 1:+.0%} {steady.high / steady.median - 1:+.0%}",
        f"{timing.speedup.median:.2f}×" if timing.speedup else "-",
        *(
            _scaled(each, ("B", "kB", "MB", "GB"))
            for each in (timing.peak_bytes, timing.temp_bytes)
        ),
    )


def _notes(bench: Bench) -> list[str]:
    timings = [t for each in bench.results for t in each.timings if t.rounds]
    machine = bench.machine
    facts = [machine.get("processor", ""), counted(bench.threads, "thread")]
    facts += dict.fromkeys(t.version for t in timings)
    facts += [f"XLA_FLAGS={machine['flags']}"] if machine.get("flags") else []
    base = (
        ["Speed-ups are over tf.function without XLA."] if any(t.speedup for t in timings) else []
    )
    return [", ".join(filter(None, facts)) + ".", *base, *bench.notes]


def _verdict(bench: Bench) -> str:
    timed = sum(any(t.rounds for t in each.timings) for each in bench.results)
    failed = sum(each.failed for each in bench.results)
    text = f"{timed} of {len(bench.results)} cases timed" + f", {failed} failed" * bool(failed)
    counts = Counter[str](change.verdict for change in bench.changes)
    against = [
        f"{counts[key]} {words.partition(':')[0].lower()}"
        for key, words in _VERDICTS.items()
        if key in counts
    ]
    return f"{text}. Against the baseline: {', '.join(against)}." if against else f"{text}."


def _scaled(value: float | None, units: Sequence[str]) -> str:
    if value is None:
        return "-"
    if value >= 999.5 and len(units) > 1:
        return _scaled(value / 1000, units[1:])
    return f"{value:.3g} {units[0]}" if value < 999.5 else f"{value:.0f} {units[0]}"


def _change(change: Change) -> str:
    text = f"{change.label}: {_VERDICTS[change.verdict]}"
    if (factor := change.factor) is None:
        return text
    races = f"; its races gave {', '.join(change.races)}" if change.races else ""
    low, median, high = (f"{each - 1:+.0%}" for each in (factor.low, factor.median, factor.high))
    return f"{text}, {median} ({low} to {high}), measured against {change.reference}{races}"


def is_bench(content: bytes) -> bool:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return "threads" in json.loads(content)
    return False


def parse(content: bytes, source: str) -> Bench:
    return json_report.read(content, Bench, f"{source} is not a benchmark's file", "bench")
