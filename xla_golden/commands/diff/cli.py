"""`diff`: how the goldens on disk differ from a git revision's. It needs no compiler."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from xla_golden import hlo
from xla_golden.cases.declarations import Declarations
from xla_golden.commands import _options as options
from xla_golden.commands import _output
from xla_golden.commands.diff import golden_diff
from xla_golden.commands.diff.golden_diff import CaseChange, CaseReview, Difference, Review
from xla_golden.commands.diff.revision import (
    Blob,
    CaseFiles,
    find_cases,
    is_stored_file,
    open_revision,
    sha256_of,
)
from xla_golden.engine import snapshots
from xla_golden.engine.renames import files_with_new_names
from xla_golden.errors import BadGoldenError, UsageError, suggestion
from xla_golden.reports import html, markdown, terminal, text
from xla_golden.reports.document import (
    STATUS_TONES,
    Document,
    Entry,
    Section,
    Tone,
    gist_of,
    groups_of,
    head_and_body,
    one_line,
    printable_evidence,
    worst,
    worst_first,
)
from xla_golden.store import renames
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, KNOWN_SUFFIX, LOWERED, Folder
from xla_golden.store.golden import FailedRecord, Golden
from xla_golden.verdict.evidence import HloChange
from xla_golden.workers import temporary

FORMATS: dict[str, Callable[[Document], str]] = {
    "text": lambda page: terminal.render_document(page).plain + "\n",
    "markdown": markdown.render_document,
    "html": html.render_document,
}
_NAMED, _LISTED = 3, 8


def command(
    revision: Annotated[
        str, typer.Argument(metavar="[REV]", help="A branch, tag or commit.")
    ] = "HEAD",
    format_name: Annotated[str, typer.Option("--format", help=f"{', '.join(FORMATS)}.")] = "text",
    destination: Annotated[
        Path | None, typer.Option("--output", help="Write to this file, not the terminal.")
    ] = None,
) -> None:
    """Show how the goldens differ from a git revision: outputs, budgets and HLO."""
    if format_name not in FORMATS:
        raise UsageError(f"There is no format '{format_name}'. {suggestion(format_name, FORMATS)}")
    settings = options.settings_with()
    _output.clear(destination)
    found = of_review(review(settings.goldens, revision, settings.root))
    if format_name == "text" and not destination:
        _output.show(terminal.render_document(found))
    else:
        _output.deliver(FORMATS[format_name](found), format_name, destination)


def review(goldens: Path, revision_name: str, root: Path | None = None) -> Review:
    """`root` is the project's; by default, the folder above the goldens."""
    root, goldens = (root or goldens.parent).resolve(), goldens.resolve()
    revision = open_revision(root, goldens, revision_name)
    if not (found := find_cases(root, goldens, revision)):
        raise UsageError(
            f"There is no golden in {goldens}, and none from xla_snapshot, now or at "
            f"{revision_name}. Run `xla-golden record` or `pytest --snapshot-update` first."
        )
    changed = tuple(filter(None, map(_review_case, found)))
    untracked = [
        f"{case.name}/{name}"
        for case in found
        for name in case.has
        if case.folder.path / name not in revision.tracked
    ]
    others = [
        path.relative_to(goldens).as_posix()
        for path in {*revision.blobs, *filter(Path.is_file, revision.tracked)}
        if path.is_relative_to(goldens)
        and (path.parent == goldens or not is_stored_file(path))
        and not revision.holds(path)
    ]
    unread = (os.path.relpath(place, root) for place in revision.unread)
    links = (p.relative_to(goldens).as_posix() for p in goldens.rglob("*") if _links_a_folder(p))
    notes = (
        *_note("Not compared, as `diff` follows no link to a folder", links),
        *_note("Not tracked by git, so a commit would leave out", untracked),
        *_note("Changed too, and no part of a golden", others),
        *_note("Not searched for goldens, as this clone lacks a commit of the submodule", unread),
    )
    short = revision.commit[:10]
    title = short if revision.commit.startswith(revision_name) else f"{revision_name} ({short})"
    return Review(title, changed, len(found) - len(changed), notes)


def _links_a_folder(path: Path) -> bool:
    return path.is_symlink() and path.is_dir()


def _note(text: str, paths: Iterable[str]) -> Iterator[str]:
    if listed := sorted(paths):
        more = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
        yield f"{text}: {', '.join(f'`{path}`' for path in listed[:_NAMED])}{more}."


@dataclass
class _Side:
    """What could be read of one case's files, at the revision or on disk."""

    names: set[str]
    golden: Golden | None = None
    failed_record: FailedRecord | None = None
    snapshots: dict[str, hlo.Snapshot] = field(default_factory=dict)
    #: Why a file could not be read, by its name.
    damage: dict[str, str] = field(default_factory=dict)

    def load(self, folder: Folder, wanted: set[str]) -> "_Side":
        for name in sorted(wanted & self.names):
            try:
                if name == GOLDEN:
                    self.golden = folder.golden()
                elif name == FAILED_RECORD:
                    self.failed_record = folder.failed_record()
                elif name.endswith(KNOWN_SUFFIX):
                    continue
                elif snapshot := folder.snapshot(name):
                    self.snapshots[name] = snapshot
            except BadGoldenError as error:
                self.damage[name] = str(error)
        return self

    @property
    def declarations(self) -> Declarations | None:
        source = self.failed_record or self.golden
        return source.declarations if source else None


def _review_case(case: CaseFiles) -> CaseReview | None:
    had, has, folder = set(case.had), case.has, case.folder
    changed = {n for n in had | has if n not in had or not case.had[n].is_at(folder.path / n)}
    with temporary.folder() as scratch:
        for name in changed & had:
            digest = case.had[name].copy_to(scratch / name)
            if name in has and _same_content(scratch / name, digest, folder.path / name):
                changed.remove(name)
        # A golden can take seconds to read, so not where only optimized snapshots changed.
        records = {GOLDEN, FAILED_RECORD} if changed & {GOLDEN, FAILED_RECORD, LOWERED} else set()
        new = _Side(has).load(folder, records | (has - {GOLDEN, FAILED_RECORD}))
        old = _Side(had).load(Folder(scratch), changed)
        renamed = old.golden and new.golden and _renamed_weights(old, new, changed, scratch, folder)
    old.golden = old.golden if GOLDEN in changed else new.golden
    old.failed_record = old.failed_record if FAILED_RECORD in changed else new.failed_record
    if not has:
        gone = Difference("case", f"removed: {', '.join(sorted(had))}", "cases removed", True)
        return CaseReview(case.name, "removed", (gone,))
    renamings = (
        [Difference("case", f"renamed from `{case.was}`", "cases renamed")] if case.was else []
    )
    renamings += [renamed] if renamed else []
    found, numbers = _changed(old, new, changed) if had else _added(new)
    found += _damage(old, new, case.had)
    change: CaseChange = "added" if not had else "changed"
    if renamings and all(each.topic == "files" for each in found):
        change = "renamed"
    elif not changed:
        change = "outdated"
    elif not found:
        message = (
            f"rewritten, with the same values and no larger budgets: {', '.join(sorted(changed))}"
        )
        found.append(Difference("files", message, "files rewritten with the same values"))
    found = sorted([*renamings, *found, *_outdated(new)], key=lambda each: not each.alarming)
    return CaseReview(case.name, change, tuple(found), numbers) if found else None


def _same_content(old: Path, digest: str, new: Path) -> bool:
    """Git may store other bytes than it checks out: an LFS pointer, or other line ends."""
    if digest == sha256_of(new):
        return True
    with contextlib.suppress(OSError):
        return old.name != GOLDEN and old.read_bytes().splitlines() == new.read_bytes().splitlines()
    return False


def _renamed_weights(
    old: _Side, new: _Side, changed: set[str], before: Path, after: Folder
) -> Difference | None:
    """Gives the old side the new names, so that only what else has changed is reported."""
    assert old.golden and new.golden
    if (renamed := renames.find(old.golden, new.golden.data, new.golden.hlo)) is None:
        return None
    files = files_with_new_names(Folder(before), old.golden, renamed)
    Folder(before).commit(files)
    old.load(Folder(before), set(files)).golden = renamed.golden
    changed -= {n for n in files if after.has(n) and _same_content(before / n, "-", after.path / n)}
    lines = [f"`{was}` → `{now}`" for was, now in renamed.weights.items()]
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    message = "\n".join(["weights were renamed", *lines[:_LISTED], *more])
    return Difference("data", message, "weights renamed")


def _added(new: _Side) -> tuple[list[Difference], str]:
    found = [Difference("case", f"added: {', '.join(sorted(new.names))}", "cases added")]
    found += _failed_records(_Side(set()), new)
    found += golden_diff.declaration_differences(Declarations(), new.declarations or Declarations())
    if new.golden:
        found += golden_diff.finding_differences((), new.golden.findings)
        return found, f"{len(new.golden.outputs)} new"
    if not new.names & {GOLDEN, FAILED_RECORD}:
        message = f"there are snapshots, but no {GOLDEN}"
        found.append(Difference("reference", message, message, True))
    return found, "no reference" if new.failed_record else "unknown"


def _changed(old: _Side, new: _Side, changed: set[str]) -> tuple[list[Difference], str]:
    found: list[Difference] = []
    numbers = "same" if GOLDEN in new.names else "no reference"
    if GOLDEN in changed and old.golden and new.golden:
        found, numbers = golden_diff.differences(old.golden, new.golden)
    elif GOLDEN in changed:
        numbers = "unknown"
        if GOLDEN not in new.names:
            found.append(Difference("reference", f"{GOLDEN} is gone", f"{GOLDEN} is gone", True))
        elif GOLDEN not in old.names and new.golden:
            numbers = f"{len(new.golden.outputs)} new"
            found.append(Difference("reference", f"{GOLDEN} is new", f"{GOLDEN} is new"))
            found += golden_diff.finding_differences((), new.golden.findings)
    found += _failed_records(old, new)
    if old.declarations and new.declarations:
        found += golden_diff.declaration_differences(old.declarations, new.declarations)
    for name in sorted(changed - {GOLDEN, FAILED_RECORD}, key=lambda name: (name != LOWERED, name)):
        if name.endswith(KNOWN_SUFFIX):
            what = (
                "is gone" if name not in new.names else "changed" if name in old.names else "is new"
            )
            message = f"`{name}`, the elements that a known fault covers, {what}"
            found.append(Difference("declarations", message, message, name in old.names))
        elif name not in old.damage and name not in new.damage:
            found += _snapshot(name, old.snapshots.get(name), new.snapshots.get(name))
    return found, "no reference" if FAILED_RECORD in new.names else numbers


def _failed_records(old: _Side, new: _Side) -> Iterator[Difference]:
    before, after = (side.failed_record and side.failed_record.finding for side in (old, new))
    if after and after != before:
        lines = [f"no reference ({after.kind}): {after.message}"]
        lines += [f"before ({before.kind}): {before.message}"] if before else []
        lines += [f"the earlier {GOLDEN} is kept, and replay skips it"] if new.golden else []
        yield Difference("reference", "\n".join(lines), f"no reference ({after.kind})", True)
    elif FAILED_RECORD in old.names - new.names:
        message = f"{FAILED_RECORD} is gone" + (f"\nit said: {before.message}" if before else "")
        yield Difference("reference", message, f"{FAILED_RECORD} is gone")


def _snapshot(name: str, old: hlo.Snapshot | None, new: hlo.Snapshot | None) -> list[Difference]:
    if not old or not new:
        message = f"`{name}` is {'gone' if old else 'new'}"
        return [Difference("hlo", message, message, alarming=not new)]
    new = hlo.named_after(new, old)
    if old.body != new.body:
        evidence = snapshots.hlo_change(name, old, new, hlo.compare(old, new))
        return [Difference("hlo", f"`{name}` changed", f"`{name}` changed", evidence=evidence)]
    # The program's digest follows `lowered.hlo`, whose own change is reported.
    lines = [
        f"{key}: {old.notes.get(key, 'none')} → {new.notes.get(key, 'none')}"
        for key in sorted({*old.notes, *new.notes} - {"program"})
        if old.notes.get(key) != new.notes.get(key)
    ]
    lines += ["ops are attributed to other layers"] if old.origins != new.origins else []
    head = f"the comments in `{name}` changed"
    return [Difference("files", "\n".join([head, *lines]), head)] if lines else []


def _damage(old: _Side, new: _Side, blobs: Mapping[str, Blob]) -> Iterator[Difference]:
    for message in new.damage.values():
        yield Difference("damaged", message, "a file cannot be read", True)
    for name, message in old.damage.items():
        cause = message.rpartition(". ")[0]
        fetch = f". Run: {blobs[name].lfs_fetch}" if "git lfs" in message else "."
        text = f"`{name}` was not compared: the revision's copy cannot be read\n"
        yield Difference(
            "damaged", text + (cause or message) + fetch, "an old file cannot be read", True
        )


def _outdated(new: _Side) -> Iterator[Difference]:
    lowered = new.snapshots.get(LOWERED)
    if new.golden:
        program = snapshots.program_digest(new.golden.hlo)
    elif lowered:
        program = lowered.notes.get("program") or snapshots.program_digest(lowered.body)
    else:
        return
    if lowered and new.golden and not hlo.same_program(lowered.body, new.golden.hlo):
        message = f"`{LOWERED}` is not the program in {GOLDEN}"
        yield Difference("hlo", f"{message}\nRecord the case again.", message, True)
    for name, snapshot in new.snapshots.items():
        if name != LOWERED and snapshot.notes.get("program") not in (None, program):
            head = f"`{name}` is outdated"
            message = (
                f"{head}: it was compiled from an earlier program\n"
                "Record the case with that file's platform and config, or delete the file."
            )
            yield Difference("hlo", message, head, True)


def of_review(review: Review) -> Document:
    entries = worst_first(map(_review_entry, review.cases))
    counts: Counter[str] = Counter(case.change for case in review.cases)
    tally = [f"{counts[status]} {status}" for status in STATUS_TONES if status in counts]
    if review.unchanged or not tally:
        tally.append(f"{review.unchanged} unchanged")
    return Document(
        text.printable(f"Goldens against `{review.revision}`"),
        f"{_numbers_verdict(review.cases)} Cases: {', '.join(tally)}.",
        worst([entry.tone for entry in entries]) if entries else "good",
        entries,
        tuple(map(text.printable, review.notes)),
        ("before", "after"),
    )


def _numbers_verdict(cases: Sequence[CaseReview]) -> str:
    def count(topic: str, alarming: bool = True) -> int:
        return sum(
            any(d.topic == topic and d.alarming >= alarming for d in case.differences)
            for case in cases
        )

    if not cases:
        return "No golden changed."
    sentences = [
        f"{words} in {_cases(number)}."
        for words, number in (
            ("Outputs moved beyond their budget", count("outputs")),
            ("Outputs moved within their budget", count("outputs", False) - count("outputs")),
            ("Outputs came, went or changed type", count("signature")),
            ("Budgets grew", count("budgets")),
            ("Files could not be compared", sum(map(_uncompared, cases))),
            ("There is no reference", sum(case.numbers == "no reference" for case in cases)),
        )
        if number
    ]
    return " ".join(sentences or ["No expected output moved.", *_reservations(cases)])


def _reservations(cases: Sequence[CaseReview]) -> Iterator[str]:
    """Says why a model may compute something else, though no output moved."""
    programs = sum(
        any(isinstance(d.evidence, HloChange) and d.evidence.file == LOWERED for d in c.differences)
        for c in cases
    )
    if programs:
        yield f"The program changed in {_cases(programs)}."
    if added := sum(case.change == "added" for case in cases):
        yield f"There is no earlier golden for {_cases(added)}."


def _cases(number: int) -> str:
    return f"{number} case{'s' if number > 1 else ''}"


def _uncompared(case: CaseReview) -> bool:
    return case.numbers == "unknown" or any(each.topic == "damaged" for each in case.differences)


def _review_entry(case: CaseReview) -> Entry:
    sections = tuple(map(_difference_section, case.differences))
    alarming = any(each.alarming for each in case.differences)
    tone = "bad" if alarming and case.change != "outdated" else STATUS_TONES[case.change]
    return Entry(
        one_line(case.case), "", case.change, tone, case.numbers, gist_of(sections), sections
    )


def _difference_section(difference: Difference) -> Section:
    headline, body = head_and_body(difference.message)
    tone: Tone = "bad" if difference.alarming else "note"
    groups = groups_of(difference.group, difference.evidence)
    return Section(
        difference.topic, tone, headline, body, "", printable_evidence(difference.evidence), groups
    )
