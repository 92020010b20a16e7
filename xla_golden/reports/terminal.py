"""Results and documents for a terminal. All is `Text`, so that no name is read as markup."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from xla_golden import hlo
from xla_golden.reports import text
from xla_golden.reports.document import (
    SEVERITY_TONES,
    STATUS_TONES,
    Document,
    Entry,
    Section,
    Table,
    one_line,
)
from xla_golden.reports.text import figures, printable
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.result import Edit, Result, Status

#: Of the cases that share a warning or a reason to skip.
_CASES_NAMED = 5
_STYLES = {"bad": "bold red", "warn": "yellow", "note": "cyan", "good": "green", "quiet": "dim"}
_DIFF_STYLES = {"+": "green", "-": "red"}
_DIFF_CHARACTERS = 2500
#: Line diffs are left to git where more cases than this would show one.
_WITH_DIFFS = 5
_GROUPS, _ROWS = 25, 40
#: A report of more lines is shortened, to so many of each case's outputs and changes of HLO.
_SCREEN, _BRIEF_SECTIONS, _BRIEF_CHANGES = 100, 2, 3
_SHORTENED = "This is the short form. -v shows every output, change and diff."

_Line = tuple[str, str]
_WORST_FIRST: tuple[Status, ...] = ("fail", "xfail", "skip", "compiled", "pass")


def render(results: Sequence[Result], tracebacks: bool = False, verbose: bool = True) -> Text:
    """Lists every result or, unless `verbose`, only the news. Failures come next to the tally."""
    shared = text.shared_notes(results)
    others = [each for each in results if each.status != "fail"]
    failed = [each for each in results if each.status == "fail" and not each.was_interrupted]
    lines = [] if verbose else list(_skips_and_warnings(others, tracebacks))
    shown = [*others, *failed] if verbose else [replace(each, ran_because="") for each in failed]
    entries = [line for each in shown for line in _result(each, tracebacks, shared)]
    if not verbose and len(entries) > _SCREEN and list(map(_in_short, shown)) != shown:
        entries = [line for each in shown for line in _result(_in_short(each), tracebacks, shared)]
        entries.append((_SHORTENED, "dim"))
    lines += entries
    lines += [(f"Note: {note}", "dim") for note in shared]
    if not verbose and (unshown := [each for each in others if set(each.notes) - set(shared)]):
        lines.append((f"There are notes on {_titles(unshown)}. -v shows them.", "dim"))
    return _joined([*lines, _tally(results)])


def _in_short(result: Result) -> Result:
    """Keeps the first wrong outputs, and the first changes of the first snapshot that differs."""
    seen, kept = Counter[bool](), []
    outputs = sum(
        each.kind == Kind.OUTPUTS and each.severity == "error" for each in result.findings
    )
    for each in result.findings:
        is_hlo = isinstance(each.evidence, HloChange)
        if each.severity == "known" or not (is_hlo or each.kind == Kind.OUTPUTS):
            kept.append(each)
            continue
        seen[is_hlo] += 1
        head, *rest = each.message.split("\n")
        rest = rest[: _BRIEF_CHANGES if is_hlo else 1] if seen[is_hlo] == 1 else []
        if not is_hlo and seen[is_hlo] == _BRIEF_SECTIONS < outputs:
            rest.append(f"and {text.counted(outputs - _BRIEF_SECTIONS, 'more output')}")
        if is_hlo or seen[is_hlo] <= _BRIEF_SECTIONS:
            kept.append(replace(each, message="\n".join([head, *rest]), detail=""))
    return replace(result, findings=tuple(kept))


def end_of_round(results: Sequence[Result]) -> Text:
    """For `--watch`, which has shown the cases that ran: names older failures, and counts all."""
    older = [each for each in results if each.cached and each.status == "fail"]
    lines = [(f"Not touched, and still failing: {_titles(older)}", "red")] if older else []
    return _joined([*lines, _tally(results)])


def entry(result: Result, tracebacks: bool = False) -> Text:
    """Gives one result with its findings."""
    return _joined(_result(result, tracebacks))


def _joined(lines: Iterable[_Line]) -> Text:
    return Text("\n").join(Text(printable(line), style) for line, style in lines)


def _result(result: Result, tracebacks: bool, shared_notes: Sequence[str] = ()) -> Iterator[_Line]:
    reason = f": {result.reason}" if _has_own_reason(result) else result.edit and f": {result.edit}"
    title = f"{result.status:8} {text.title(result)}{reason}{' (cached)' * result.cached}"
    yield title, _STYLES[STATUS_TONES[result.status]]
    if result.ran_because:
        yield f"    ran because {result.ran_because}", "dim"
    for finding, block in text.finding_blocks(result, tracebacks):
        yield from _finding(finding, block)
    yield from ((f"    note: {note}", "dim") for note in result.notes if note not in shared_notes)


def _has_own_reason(result: Result) -> bool:
    return bool(result.reason) and all(each.message != result.reason for each in result.findings)


def _skips_and_warnings(results: Sequence[Result], tracebacks: bool) -> Iterator[_Line]:
    """Gives each reason to skip and each warning once, with its cases."""
    skips: dict[str, list[Result]] = defaultdict(list)
    warnings: dict[tuple[str, str, str], list[tuple[Result, Finding, str]]] = defaultdict(list)
    for result in results:
        if _has_own_reason(result):
            skips[result.reason].append(result)
        for finding, block in text.finding_blocks(result, tracebacks):
            if finding.severity == "warning":
                same = finding.kind, finding.message, finding.detail
                warnings[same].append((result, finding, block))
    for reason, skipped in skips.items():
        yield f"{skipped[0].status:8} {_titles(skipped)}: {reason}", "dim"
    for group in warnings.values():
        first, finding, block = group[0]
        if len({each.remedy for _, each, _ in group}) > 1 and finding.remedy:
            block = block.removesuffix(printable(finding.remedy))
            block += f"For {first.case}, and alike for the others. {finding.remedy}"
        yield f"{'warning':8} {_titles([result for result, _, _ in group])}", _STYLES["warn"]
        yield from _finding(finding, block)


def _tally(results: Sequence[Result]) -> _Line:
    failed = any(result.status == "fail" for result in results)
    return text.tally(results), "bold red" if failed else "bold green"


def _finding(finding: Finding, block: str) -> list[_Line]:
    head, *body = textwrap.indent(block, "    ").split("\n")
    return [(head, _STYLES[SEVERITY_TONES[finding.severity]]), *((line, "") for line in body)]


def _titles(results: Sequence[Result]) -> str:
    titles = list(dict.fromkeys(map(text.title, results)))
    more = len(titles) - _CASES_NAMED
    return ", ".join(titles[:_CASES_NAMED]) + (f" and {more} more" if more > 0 else "")


def render_document(page: Document, verbose: bool = True) -> Text:
    """Unless `verbose`, a long one is shortened."""
    clusters = page.clusters()
    lines = [(page.title, "bold")]
    diffs = len(clusters) <= _WITH_DIFFS
    entries = [line for each in clusters for line in [("", ""), *_cluster(each, diffs)]]
    if is_short := not verbose and len(entries) > _SCREEN:
        entries = [line for each in clusters for line in [("", ""), *_cluster(each, False, True)]]
        entries += [("", ""), (_SHORTENED, "dim")]
    lines += entries
    if (groups := page.groups()) and not (is_short and diffs):
        lines += [("", ""), ("Shared changes", "bold")]
        for group in groups[:_GROUPS]:
            style = _STYLES["bad"] if group.tone == "bad" else ""
            lines.append((f"{len(group.entries):5} cases  {group.text}", style))
        if len(groups) > _GROUPS:
            lines.append((f"    and {len(groups) - _GROUPS} more", "dim"))
    for table in page.tables:
        lines += [("", ""), (table.title, "bold"), *_table(table)]
    lines += [("", ""), *((f"Note: {note}", "yellow") for note in page.notes)]
    lines.append((page.verdict, _STYLES[page.tone]))
    return _joined(lines)


def _table(table: Table) -> Iterator[_Line]:
    rows = text.first_few(_aligned([table.columns, *table.rows], str.rjust), _ROWS)
    for number, line in enumerate(rows if table.rows else ()):
        yield f"  {line}", "" if number else "dim"
    yield from ((f"  {remark}", "") for remark in table.remarks)


def _aligned(rows: Sequence[Sequence[str]], justify: Callable[[str, int], str]) -> list[str]:
    """Returns a line for each row. `justify` pads the columns after the first."""
    rows = [list(map(one_line, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(first), *map(justify, cells, widths)] for name, *cells in rows)
    return ["  ".join(line).rstrip() for line in lines]


def _cluster(cluster: Sequence[Entry], diffs: bool, short: bool = False) -> Iterator[_Line]:
    first, *others = cluster
    numbers = f"  (outputs: {first.numbers})" if first.numbers else ""
    edit = first.edit and f": {first.edit}"
    yield f"{first.status:8} {first.title}{edit}{numbers}", _STYLES[first.tone]
    sections, left_out = first.first_sections(_BRIEF_SECTIONS) if short else first.first_sections()
    if short and first.edit == Edit.OUTPUTS:  # whose budgets move with them
        sections = [each for each in sections if each.label != "budgets"]
    snapshots = (each for each in sections if isinstance(each.evidence, HloChange))
    first_snapshot = next(snapshots, None)
    for section in sections:
        yield f"    {section.headline}", "red" if section.tone == "bad" else ""
        body = _gist(section, section is first_snapshot) if short else _body(section, diffs)
        yield from ((f"      {line}", style) for line, style in body)
    if left_out and not short:
        yield f"    {left_out} more changes of the kinds above are on the HTML page", "dim"
    if not others:
        return
    yield f"  The same kinds of change in {len(others)} more:", "bold"
    if len({(each.numbers, each.gist) for each in cluster}) > 1:
        for each in others:
            yield f"    {each.title}  (outputs: {each.numbers or 'none'})  {each.gist}", ""
    else:
        names = ", ".join(each.title for each in others)
        for line in textwrap.wrap(names, 96, break_long_words=False, break_on_hyphens=False):
            yield f"    {line}", ""


def _gist(section: Section, with_changes: bool) -> Iterator[_Line]:
    if isinstance(change := section.evidence, HloChange):
        sentences = [f"- {sentence}" for sentence, _ in change.changes if with_changes]
        yield from ((each, "") for each in text.first_few(sentences, _BRIEF_CHANGES))
        yield from [(figures(change), "")] * bool(change.figures and not with_changes)


def _body(section: Section, diffs: bool) -> Iterator[_Line]:
    yield from ((line, "") for line in section.body.splitlines())
    if isinstance(change := section.evidence, HloChange):
        yield from ((f"- {sentence}", "") for sentence, _ in change.changes)
        if change.omitted:
            yield f"- and {change.omitted} more", ""
        if change.figures:
            yield figures(change), ""
        yield change.cause, ""
        for line in hlo.shortened(change.diff, _DIFF_CHARACTERS).split("\n") if diffs else ():
            yield line, _DIFF_STYLES.get(line[:1], "dim")


def _cell(results: Sequence[Result]) -> str:
    """The worst status, with the kinds of finding behind it."""
    if not results:
        return "-"
    status = min((result.status for result in results), key=_WORST_FIRST.index)
    severity = {"fail": "error", "xfail": "known"}.get(status, "warning")
    findings = [finding for result in results for finding in result.findings]
    kinds = dict.fromkeys(finding.kind for finding in findings if finding.severity == severity)
    return f"{status} ({', '.join(kinds)})" if kinds else status


def render_table(results: Sequence[Result]) -> str:
    """The failures in full, a table of cases by platforms and configs, and each column's tally."""
    columns, cells = defaultdict(list), defaultdict(list)
    for result in results:
        columns[text.column(result)].append(result)
        cells[result.case, text.column(result)].append(result)  # several, from several machines
    cases = sorted({result.case for result in results})
    rows = [[case, *(_cell(cells[case, column]) for column in columns)] for case in cases]
    # Between versions nearly all HLO differs, and those warnings would bury the failure.
    failures = (
        entry(replace(each, findings=tuple(f for f in each.findings if f.severity == "error")))
        for each in sorted(results, key=lambda result: result.status == "fail")
        if each.status in ("fail", "skip")
    )
    notes = dict.fromkeys(f"Note: XLA_FLAGS={r.xla_flags}" for r in results if r.xla_flags)
    tallies = [f"{column}: {text.tally(own)}" for column, own in columns.items()]
    parts = [
        "\n".join(each.plain for each in failures),
        "\n".join(_aligned([["case", *columns], *rows], str.ljust)),
        "\n".join([*notes, *tallies]),
    ]
    return text.printable("\n\n".join(filter(None, parts))) + "\n"
