"""A benchmark in each report format, and back from JSON."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from xla_golden.commands.bench.measurements import Bench, CaseBench, Change, Estimate, Timing
from xla_golden.reports import html, json_report, markdown
from xla_golden.reports.text import printable

TITLE = "xla-golden bench"
HEADS = (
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
_HERE = Path(__file__).parent


def render(bench: Bench) -> str:
    rows = [HEADS, *(cells(t) for each in bench.results for t in each.timings if t.rounds)]
    labels = [t.label for each in bench.results for t in each.timings]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    first = max(map(len, [*labels, HEADS[0]]))

    def line(row: Sequence[str]) -> str:
        return "  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths[1:])])

    lines = []
    for each in bench.results:
        lines += [each.case, *([line(HEADS)] if any(t.rounds for t in each.timings) else [])]
        for t in each.timings:
            lines.append(line(cells(t)) if t.rounds else f"  {t.label:{first}}  {excuse(t)}")
        lines += [*(f"  {remark}" for remark in remarks(each)), ""]
    return printable("\n".join([*lines, *footnotes(bench), verdict(bench)]))


def render_markdown(bench: Bench) -> str:
    """Failed cases first, so that they are within GitHub's limit."""
    mark = {"bad": "🔴", "warn": "🟡", "good": "🟢"}[tone(bench)]
    notes = " ".join(map(markdown.prose, footnotes(bench)))
    head = f"### {mark} {TITLE}\n\n**{verdict(bench)}**\n\n{notes}\n\n"
    cases = sorted(bench.results, key=lambda each: not each.failed)
    room, more = markdown.LIMIT - markdown.size(head), "And {} more cases: see the HTML report.\n"
    return head + "\n".join(markdown.fitted(map(_markdown, cases), len(cases), room, more))


def _markdown(each: CaseBench) -> str:
    lines = [f"#### {markdown.code(each.case)}", ""]
    if timed := [cells(t) for t in each.timings if t.rounds]:
        rows = [HEADS, ("---", *["--:"] * (len(HEADS) - 1))]
        rows += [(markdown.code(label), *figures) for label, *figures in timed]
        lines += [*(f"| {' | '.join(map(markdown.cell, row))} |" for row in rows), ""]
    excuses = [f"`{t.label}` {excuse(t)}" for t in each.timings if not t.rounds]
    bullets = [f"- {markdown.prose(text)}" for text in (*excuses, *remarks(each))]
    return "\n".join([*lines, *bullets]).rstrip() + "\n"


def cells(timing: Timing) -> tuple[str, ...]:
    steady, speedup = timing.steady, timing.speedup
    assert steady is not None
    return (
        timing.label,
        *map(duration, (timing.trace, timing.lower, timing.compile, timing.first_call)),
        duration(steady.median),
        _spread(steady),
        f"{speedup.median:.2f}×" if speedup else "-",
        *map(amount, (timing.peak_bytes, timing.temp_bytes)),
    )


def excuse(timing: Timing) -> str:
    what = "is wrong, so it gets no time" if timing.status == "wrong" else "cannot take it"
    return f"{'FAILED: it ' * timing.fault}{what}: {timing.reason}"


def tone(bench: Bench) -> str:
    if any(each.failed for each in bench.results):
        return "bad"
    return "warn" if any(change.verdict == "unsure" for change in bench.changes) else "good"


def remarks(each: CaseBench) -> Iterator[str]:
    if each.error or each.skipped:
        yield f"error: {each.error}" if each.error else f"skipped: {each.skipped}"
    yield from (f"{t.label}: {t.reason}" for t in each.timings if t.rounds and t.reason)
    yield from map(_change, each.changes)


def footnotes(bench: Bench) -> list[str]:
    timings = [t for each in bench.results for t in each.timings if t.rounds]
    machine = bench.machine
    facts = [machine.get("processor", ""), f"{bench.threads} thread{'s' * (bench.threads > 1)}"]
    facts += dict.fromkeys(t.version for t in timings)
    facts += [f"XLA_FLAGS={machine['flags']}"] if machine.get("flags") else []
    base = (
        ["Speed-ups are over tf.function without XLA."] if any(t.speedup for t in timings) else []
    )
    return [", ".join(filter(None, facts)) + ".", *base, *bench.notes]


def verdict(bench: Bench) -> str:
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


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return _scaled(seconds * 1e6, ("µs", "ms", "s"))


def amount(count: int | None) -> str:
    return "-" if count is None else _scaled(count, ("B", "kB", "MB", "GB"))


def _scaled(value: float, units: Sequence[str]) -> str:
    if value >= 999.5 and len(units) > 1:
        return _scaled(value / 1000, units[1:])
    return f"{value:.3g} {units[0]}" if value < 999.5 else f"{value:.0f} {units[0]}"


def _spread(estimate: Estimate) -> str:
    return f"{estimate.low / estimate.median - 1:+.0%} {estimate.high / estimate.median - 1:+.0%}"


def _change(change: Change) -> str:
    text = f"{change.label}: {_VERDICTS[change.verdict]}"
    if (factor := change.factor) is None:
        return text
    races = f"; its races gave {', '.join(change.races)}" if change.races else ""
    low, median, high = (f"{each - 1:+.0%}" for each in (factor.low, factor.median, factor.high))
    return f"{text}, {median} ({low} to {high}), measured against {change.reference}{races}"


def render_html(bench: Bench) -> str:
    return html.filled(
        str(_HERE / "bench.html.j2"),
        ("page.css", str(_HERE / "bench.css")),
        (),
        title=TITLE,
        verdict=verdict(bench),
        tone=tone(bench),
        notes=footnotes(bench),
        heads=HEADS,
        cases=[_case(each) for each in sorted(bench.results, key=lambda each: not each.failed)],
    )


def _case(each: CaseBench) -> dict[str, Any]:
    timed = [(t, t.steady) for t in each.timings if t.steady]
    # Eager is often a hundred times slower, and would leave the other bars too short to compare.
    compiled = [steady.high for t, steady in timed if not t.runtime.startswith("eager")]
    end = min(max((s.high for _, s in timed), default=1), 1.5 * max(compiled, default=float("inf")))
    rows = [
        {
            "cells": cells(timing),
            "tone": _tone(timing, each),
            "cut": steady.median > end,
            **{
                key: round(min(100 * getattr(steady, key) / end, 100), 2)
                for key in ("low", "median", "high")
            },
        }
        for timing, steady in timed
    ]
    return {
        "name": each.case,
        "tone": "bad" if each.failed else "",
        "rows": rows,
        "excuses": [(t.label, excuse(t), t.fault) for t in each.timings if not t.rounds],
        "remarks": list(remarks(each)),
    }


def _tone(timing: Timing, each: CaseBench) -> str:
    if any(change.failed and change.label == timing.label for change in each.changes):
        return "bad"
    return "note" if timing.runtime.startswith(("xla", "pjrt")) else "quiet"


FORMATS: dict[str, Callable[[Bench], str]] = {
    "text": lambda bench: render(bench) + "\n",
    "json": lambda bench: json_report.document(asdict(bench)),
    "markdown": render_markdown,
    "html": render_html,
}


def is_bench(content: bytes) -> bool:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return "threads" in json.loads(content)
    return False


def parse(content: bytes, source: str) -> Bench:
    return json_report.read(content, Bench, f"{source} is not a benchmark's file", "bench")
