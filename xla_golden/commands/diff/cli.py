"""`diff`: how the goldens on disk differ from a git revision's. It needs no compiler."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from xla_golden import hlo
from xla_golden.cases.declarations import Declarations
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.diff import golden_diff
from xla_golden.commands.diff.golden_diff import LISTED, NO_DATA, alarm, remark
from xla_golden.commands.diff.revision import (
    Blob,
    CaseFiles,
    find_cases,
    is_lfs_pointer,
    is_stored_file,
    open_revision,
    sha256_of,
)
from xla_golden.engine import snapshots
from xla_golden.engine.renames import files_with_new_names
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.reports import document, formats, terminal
from xla_golden.reports.document import STATUS_TONES, Document, Entry, Section, section
from xla_golden.reports.text import counted, first_few
from xla_golden.store import renames
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, KNOWN_SUFFIX, LOWERED, Folder
from xla_golden.store.golden import FailedRecord, Golden
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.result import Edit
from xla_golden.workers import temporary

_NO_REFERENCE, _UNKNOWN = "no reference", "unknown"


def command(
    revision: Annotated[str, typer.Argument(metavar="[REV]", help="A git revision.")] = "HEAD",
    format_name: Annotated[str, typer.Option("--format", help="text, markdown, html.")] = "text",
    destination: options.Output = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Never shorten a long review.")
    ] = False,
) -> None:
    """Show how the goldens differ from a git revision: outputs, budgets and HLO."""
    output.clear(destination)
    settings = options.settings_with()
    page = review(settings.goldens, revision, settings.root)
    if format_name == formats.Format.TEXT and not destination:
        output.show(terminal.render_document(page, verbose))
    else:
        output.deliver(formats.of_document(page), format_name, destination)


def review(goldens: Path, revision_name: str, root: Path | None = None) -> Document:
    """`root` is the project's; by default, the folder above the goldens."""
    root, goldens = (root or goldens.parent).resolve(), goldens.resolve()
    revision = open_revision(root, goldens, revision_name)
    if not (found := find_cases(root, goldens, revision)):
        raise UsageError(
            f"There is no golden in {goldens}, and none from xla_snapshot, now or at "
            f"{revision_name}. Run `xla-golden record` or `pytest --snapshot-update` first."
        )
    entries = document.worst_first(filter(None, map(_review_case, found)))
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
    links = (
        os.path.relpath(p, goldens) for p in goldens.rglob("*") if p.is_symlink() and p.is_dir()
    )
    notes = (
        *_note("Not compared, as `diff` follows no link to a folder", links),
        *_note("Not tracked by git, so a commit would leave out", untracked),
        *_note("Changed too, and no part of a golden", others),
        *_note("Not searched for goldens, as this clone lacks a commit of the submodule", unread),
    )
    short = revision.commit[:10]
    title = short if revision.commit.startswith(revision_name) else f"{revision_name} ({short})"
    tone = document.worst([entry.tone for entry in entries] or ["good"])
    verdict = f"{_verdict(entries)} Cases: {_tally(entries, len(found) - len(entries))}."
    return Document(f"Goldens against `{title}`", verdict, tone, entries, notes)


def _note(text: str, paths: Iterable[str]) -> Iterator[str]:
    if listed := [f"`{path}`" for path in sorted(paths)]:
        yield f"{text}: {', '.join(first_few(listed, 3))}."


@dataclass
class _Side:
    """What could be read of one case's files, at the revision or on disk."""

    names: set[str]
    golden: Golden | None = None
    failed_record: FailedRecord | None = None
    snapshots: dict[str, hlo.Snapshot] = field(default_factory=dict)
    #: Why a file could not be read, by its name.
    damage: dict[str, str] = field(default_factory=dict)
    #: Those of them that are Git LFS pointers.
    pointers: set[str] = field(default_factory=set)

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
                self.pointers |= {name} if is_lfs_pointer(folder.path / name) else set()
        return self

    @property
    def declarations(self) -> Declarations | None:
        source = self.failed_record or self.golden
        return source.declarations if source else None


def _review_case(case: CaseFiles) -> Entry | None:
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
        gone = alarm("case", f"removed: {', '.join(sorted(had))}", "cases removed")
        return Entry(case.name, "removed", "bad", "", [gone])
    renamings = [remark("case", f"renamed from `{case.was}`", "cases renamed")] if case.was else []
    renamings += [renamed] if renamed else []
    found, numbers = _changed(old, new, changed) if had else _added(new)
    found += _damage(old, new, case.had)
    status = "changed" if had else "added"
    if renamings and all(each.label == "files" for each in found):
        status = "renamed"
    elif not changed:  # but a snapshot may be of an earlier program
        status = "outdated"
    elif not found:
        message = "rewritten, with the same values and no larger budgets"
        found.append(remark("files", f"{message}: {', '.join(sorted(changed))}", message))
    found = sorted([*renamings, *found, *_outdated(new)], key=lambda each: each.tone != "bad")
    if not found:
        return None
    tone = "bad" if found[0].tone == "bad" and status != "outdated" else STATUS_TONES[status]
    return Entry(case.name, status, tone, numbers, found, edit=_edit(found, numbers, bool(renamed)))


def _edit(found: Sequence[Section], numbers: str, renamed: bool) -> str:
    changes = (each.evidence for each in found if isinstance(each.evidence, HloChange))
    edited = any(each.file == LOWERED for each in changes)
    if numbers in (NO_DATA, _NO_REFERENCE, _UNKNOWN) or not (edited or renamed):
        return ""
    if any(each.tone == "bad" and each.label in ("outputs", "signature") for each in found):
        return Edit.OUTPUTS
    return Edit.PROGRAM if edited else Edit.NAMES


def _same_content(old: Path, digest: str, new: Path) -> bool:
    """Git may store other bytes than it checks out: an LFS pointer, or other line ends."""
    if digest == sha256_of(new):
        return True
    with contextlib.suppress(OSError):
        return old.name != GOLDEN and old.read_bytes().splitlines() == new.read_bytes().splitlines()
    return False


def _renamed_weights(
    old: _Side, new: _Side, changed: set[str], before: Path, after: Folder
) -> Section | None:
    """Gives the old side the new names, so that only what else has changed is reported."""
    assert old.golden and new.golden
    if (renamed := renames.find(old.golden, new.golden.data, new.golden.hlo)) is None:
        return None
    files = files_with_new_names(Folder(before), old.golden, renamed)
    for name, text in files.items():
        (before / name).write_bytes(text.encode())
    old.load(Folder(before), set(files)).golden = renamed.golden
    changed -= {n for n in files if after.has(n) and _same_content(before / n, "-", after.path / n)}
    lines = [f"`{was}` → `{now}`" for was, now in renamed.weights.items()]
    return remark("data", "\n".join(["weights were renamed", *first_few(lines, LISTED)]))


def _added(new: _Side) -> tuple[list[Section], str]:
    found = [remark("case", f"added: {', '.join(sorted(new.names))}", "cases added")]
    found += _failed_records(_Side(set()), new)
    found += golden_diff.declaration_differences(Declarations(), new.declarations or Declarations())
    if new.golden:
        found += golden_diff.finding_differences((), new.golden.findings)
        return found, f"{len(new.golden.outputs)} new" if new.golden.has_data else NO_DATA
    if not new.names & {GOLDEN, FAILED_RECORD}:
        found.append(alarm("reference", f"there are snapshots, but no {GOLDEN}"))
    return found, _NO_REFERENCE if new.failed_record else _UNKNOWN


def _changed(old: _Side, new: _Side, changed: set[str]) -> tuple[list[Section], str]:
    found: list[Section] = []
    numbers = "same" if GOLDEN in new.names else _NO_REFERENCE
    if GOLDEN in changed and old.golden and new.golden:
        found, numbers = golden_diff.differences(old.golden, new.golden)
    elif GOLDEN in changed:
        numbers = _UNKNOWN
        if GOLDEN not in new.names:
            found.append(alarm("reference", f"{GOLDEN} is gone"))
        elif GOLDEN not in old.names and new.golden:
            numbers = f"{len(new.golden.outputs)} new"
            found.append(remark("reference", f"{GOLDEN} is new"))
            found += golden_diff.finding_differences((), new.golden.findings)
    if (lowered := new.snapshots.get(LOWERED)) and "data" in lowered.notes and numbers == "same":
        numbers = NO_DATA
    found += _failed_records(old, new)
    if old.declarations and new.declarations:
        found += golden_diff.declaration_differences(old.declarations, new.declarations)
    for name in sorted(changed - {GOLDEN, FAILED_RECORD}, key=lambda name: (name != LOWERED, name)):
        if name.endswith(KNOWN_SUFFIX):
            what = "changed" if name in old.names else "is new"
            what = what if name in new.names else "is gone"
            message = f"`{name}`, the elements that a known fault covers, {what}"
            found.append((alarm if name in old.names else remark)("declarations", message))
        elif name not in old.damage and name not in new.damage:
            found += _snapshot(name, old.snapshots.get(name), new.snapshots.get(name))
    return found, _NO_REFERENCE if FAILED_RECORD in new.names else numbers


def _failed_records(old: _Side, new: _Side) -> Iterator[Section]:
    before, after = (side.failed_record and side.failed_record.finding for side in (old, new))
    if after and after != before:
        lines = [f"no reference ({after.kind}): {after.message}"]
        lines += [f"before ({before.kind}): {before.message}"] if before else []
        lines += [f"the earlier {GOLDEN} is kept, and replay skips it"] if new.golden else []
        yield alarm("reference", "\n".join(lines), f"no reference ({after.kind})")
    elif FAILED_RECORD in old.names - new.names:
        message = f"{FAILED_RECORD} is gone" + (f"\nit said: {before.message}" if before else "")
        yield remark("reference", message, f"{FAILED_RECORD} is gone")


def _snapshot(name: str, old: hlo.Snapshot | None, new: hlo.Snapshot | None) -> list[Section]:
    if not old or not new:
        return [alarm("hlo", f"`{name}` is gone") if old else remark("hlo", f"`{name}` is new")]
    new = hlo.named_after(new, old)
    if old.body != new.body:
        evidence = snapshots.hlo_change(name, old, new, hlo.compare(old, new))
        return [section("hlo", "note", f"`{name}` changed", None, evidence)]
    # The program's digest follows `lowered.hlo`, whose own change is reported.
    lines = [
        f"{key}: {old.notes.get(key, 'none')} → {new.notes.get(key, 'none')}"
        for key in sorted({*old.notes, *new.notes} - {"program"})
        if old.notes.get(key) != new.notes.get(key)
    ]
    lines += ["ops are attributed to other layers"] if old.origins != new.origins else []
    head = f"the comments in `{name}` changed"
    return [remark("files", "\n".join([head, *lines]))] if lines else []


def _damage(old: _Side, new: _Side, blobs: Mapping[str, Blob]) -> Iterator[Section]:
    for message in new.damage.values():
        yield alarm("damaged", message, "a file cannot be read")
    for name, message in old.damage.items():
        cause = message.rpartition(". ")[0] or message  # its remedy is for a file on disk
        fetch = f" Run: {blobs[name].lfs_fetch}" if name in old.pointers else ""
        head = f"`{name}` was not compared: the revision's copy cannot be read"
        yield alarm("damaged", f"{head}\n{cause}.{fetch}", "an old file cannot be read")


def _outdated(new: _Side) -> Iterator[Section]:
    lowered = new.snapshots.get(LOWERED)
    if new.golden:
        program = snapshots.program_digest(new.golden.hlo)
    elif lowered:
        program = lowered.notes.get("program") or snapshots.program_digest(lowered.body)
    else:
        return
    if lowered and new.golden and not hlo.same_program(lowered.body, new.golden.hlo):
        yield alarm("hlo", f"`{LOWERED}` is not the program in {GOLDEN}\nRecord the case again.")
    remedy = "Record the case with that file's platform and config, or delete the file."
    for name, snapshot in new.snapshots.items():
        if name != LOWERED and snapshot.notes.get("program") not in (None, program):
            head = f"`{name}` is outdated"
            yield alarm("hlo", f"{head}: it was compiled from an earlier program\n{remedy}", head)


def _tally(entries: Sequence[Entry], unchanged: int) -> str:
    counts = Counter(entry.status for entry in entries)
    tally = [f"{counts[status]} {status}" for status in STATUS_TONES if status in counts]
    return ", ".join([*tally, f"{unchanged} unchanged"] if unchanged or not tally else tally)


def _verdict(entries: Sequence[Entry]) -> str:
    """Says what became of the outputs or, if none moved, what that does not show."""

    def having(topic: str, tone: str = "bad") -> set[str]:
        return {
            e.name for e in entries if any((s.label, s.tone) == (topic, tone) for s in e.sections)
        }

    def sentences(cases: Mapping[str, Sized]) -> list[str]:
        return [f"{words} {counted(len(them), 'case')}." for words, them in cases.items() if them]

    unknown = {each.name for each in entries if each.numbers == _UNKNOWN}
    of_outputs: dict[str, Sized] = {
        "Outputs moved beyond their budget in": having("outputs"),
        "Outputs moved within their budget in": having("outputs", "note") - having("outputs"),
        "Outputs came, went or changed type in": having("signature"),
        "Budgets grew in": having("budgets"),
        "Files could not be compared in": having("damaged") | unknown,
        "There is no reference in": [each for each in entries if each.numbers == _NO_REFERENCE],
    }
    changes = (s.evidence for each in entries for s in each.sections)
    unseen: dict[str, Sized] = {
        "The program changed in": [
            c for c in changes if isinstance(c, HloChange) and c.file == LOWERED
        ],
        "There is no earlier golden for": [each for each in entries if each.status == "added"],
    }
    unmoved = (
        ["No expected output moved.", *sentences(unseen)] if entries else ["No golden changed."]
    )
    compiled = sentences(
        {"No number was compared in": [e for e in entries if e.numbers == NO_DATA]}
    )
    if entries and all(each.numbers == NO_DATA for each in entries):
        unmoved = sentences(unseen)
    return " ".join([*(sentences(of_outputs) or unmoved), *compiled])
