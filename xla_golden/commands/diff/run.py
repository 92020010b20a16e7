"""`diff`: how the goldens on disk differ from a git revision's. It needs no compiler."""

import contextlib
import filecmp
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xla_golden import hlo
from xla_golden.cases.declarations import Declarations
from xla_golden.commands.diff import golden_diff
from xla_golden.commands.diff.review import CaseChange, CaseReview, Difference, Review
from xla_golden.commands.diff.revision import Revision, open_revision
from xla_golden.engine import snapshots
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, KNOWN_SUFFIX, LOWERED, Folder
from xla_golden.store.golden import FailedRecord, Golden
from xla_golden.workers import temporary

_NAMED = 3


def review(goldens: Path, revision_name: str) -> Review:
    revision = open_revision(goldens, revision_name)
    on_disk = {p.relative_to(goldens).as_posix() for p in goldens.rglob("*") if p.is_file()}
    had, has = _by_case(revision.blobs), _by_case(on_disk)
    if not had and not has:
        raise UsageError(
            f"There is no golden in {goldens}, now or at {revision_name}. "
            "Run `xla-golden record` first."
        )
    reviews = [
        _review_case(revision, case, had[case], has[case], Folder(goldens / case))
        for case in sorted({*had, *has})
    ]
    changed = tuple(each for each in reviews if each)
    ours = {f"{case}/{name}" for case, names in has.items() for name in names}
    others = [
        path
        for path in {*revision.blobs, *(on_disk & revision.tracked)}
        if not _is_ours(path) and not revision.holds(path, goldens / path)
    ]
    notes = (
        *_note("Not tracked by git, so a commit would leave out", ours - revision.tracked),
        *_note("Changed too, and no part of a golden", others),
    )
    short = revision.commit[:10]
    title = short if revision.commit.startswith(revision_name) else f"{revision_name} ({short})"
    return Review(title, changed, len(reviews) - len(changed), notes)


def _is_ours(path: str) -> bool:
    case, _, name = path.rpartition("/")
    return bool(case) and (name in (GOLDEN, FAILED_RECORD) or name.endswith((".hlo", KNOWN_SUFFIX)))


def _by_case(paths: Iterable[str]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for case, _, name in (path.rpartition("/") for path in paths if _is_ours(path)):
        names[case].add(name)
    return names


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


def _review_case(
    revision: Revision, case: str, had: set[str], has: set[str], folder: Folder
) -> CaseReview | None:
    changed = {n for n in had | has if not revision.holds(f"{case}/{n}", folder.path / n)}
    with temporary.folder() as scratch:
        for name in changed & had:
            Path(scratch, name).write_bytes(revision.read(f"{case}/{name}"))
            if name in has and _same_content(Path(scratch, name), folder.path / name):
                changed.remove(name)
        # A golden can take seconds to read, so not where only optimized snapshots changed.
        records = {GOLDEN, FAILED_RECORD} if changed & {GOLDEN, FAILED_RECORD, LOWERED} else set()
        new = _Side(has).load(folder, records | (has - {GOLDEN, FAILED_RECORD}))
        old = _Side(had).load(Folder(Path(scratch)), changed)
    old.golden = old.golden if GOLDEN in changed else new.golden
    old.failed_record = old.failed_record if FAILED_RECORD in changed else new.failed_record
    change: CaseChange = "added" if not had else "removed" if not has else "changed"
    if not changed:
        outdated = tuple(_outdated(new))
        return CaseReview(case, "outdated", outdated, "same") if outdated else None
    if change == "removed":
        gone = Difference("case", f"removed: {', '.join(sorted(had))}", "cases removed", True)
        return CaseReview(case, change, (gone,))
    found, numbers = _added(new) if change == "added" else _changed(old, new, changed)
    found += [*_damage(old, new), *_outdated(new)]
    return CaseReview(case, change, tuple(sorted(found, key=lambda d: not d.alarming)), numbers)


def _same_content(old: Path, new: Path) -> bool:
    """Git may store other bytes than it checks out: other line ends, or an LFS pointer."""
    with contextlib.suppress(OSError):
        if old.name == GOLDEN:
            return filecmp.cmp(old, new, shallow=False)
        return old.read_bytes().splitlines() == new.read_bytes().splitlines()
    return False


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
    if not found and not old.damage and not new.damage:
        message = (
            f"rewritten, with the same values and no larger budgets: {', '.join(sorted(changed))}"
        )
        found.append(Difference("files", message, "files rewritten with the same values"))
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


def _damage(old: _Side, new: _Side) -> Iterator[Difference]:
    for message in new.damage.values():
        yield Difference("damaged", message, "a file cannot be read", True)
    for name, message in old.damage.items():
        cause, _, remedy = message.rpartition(". ")
        fetch = ". Run `git lfs fetch` for that revision." if "git lfs" in remedy else "."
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
                "Record the case on that platform, or delete the file."
            )
            yield Difference("hlo", message, head, True)
