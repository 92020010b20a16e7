"""Runs a capture's command, and gives each program that it compiled the id of a case."""

import contextlib
import itertools
import os
import pickle
import re
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from xla_golden.backends import flags
from xla_golden.capturing import imports, places, spool
from xla_golden.capturing.spool import Collected, Ended, Imported, LeftOut, Seen
from xla_golden.cases import captures
from xla_golden.cases.captures import Capture
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.engine import sharing, snapshots
from xla_golden.engine.sharing import Sharing, stem_of
from xla_golden.errors import BadGoldenError, UsageError, suggestion
from xla_golden.frontends import captured
from xla_golden.numerics import dtypes
from xla_golden.store.folder import Folder, case_ids
from xla_golden.store.golden import Golden
from xla_golden.verdict.observations import all_of
from xla_golden.verdict.result import FileChange
from xla_golden.workers import activity
from xla_golden.workers.worker import tail

VARIABLE = re.compile(r"\$\{(\w+)\}")
#: Folders whose programs a command can name without their path.
OWN_PROGRAMS = str(Path(sys.executable).parent)


@dataclass(frozen=True)
class Found:
    """What one run of a capture's command gave."""

    #: Its cases, the goldens that it did not reach, and an error if it failed.
    listings: list[Listing]
    #: For each reason, one call of each program.
    left_out: dict[LeftOut, list[Seen]]
    #: The project's files that it imported.
    sources: set[str]
    #: Why the command failed, if it did.
    failure: str
    sharing: Sharing

    def save_sharing(self, recorded: Iterable[str]) -> FileChange:
        """Call it after these cases are recorded. A failed command has not shown every use."""
        existing = {each.id for each in self.listings if each.captured}
        return "unchanged" if self.failure else self.sharing.save(existing, set(recorded))


def run(settings: Settings, capture: Capture, folder: Path, records: bool, shown: bool) -> Found:
    """Leaves the programs in `folder`. With `shown`, the command has the user's terminal."""
    stored = [each for each in case_ids(settings.goldens) if capture.holds(each)]
    stems = frozenset(stem_of(each) for each in stored)
    request = spool.Request(capture, settings.root, stems, records, tuple(flags.in_force()))
    (folder / spool.REQUEST).write_bytes(pickle.dumps(request))
    with activity.working_on(f"the command of '{capture.name}'"):
        activity.note_stage("running")
        failure = _run_command(settings, capture, folder, shown)
    events = list(spool.events_in(folder))
    matching = _Matching(settings, capture, folder, stored, events)
    listings = list(matching.listings(failure))
    ids = [each.id for each in listings]
    is_any_kept = any(each.captured for each in listings)
    error = failure or ("" if is_any_kept else "its command ran no program that is kept")
    shared = matching.sharing()
    if not (error or records) and (changes := list(shared.changes(set(stored)))):
        error = "\n".join([*changes, f"If that is meant, run: xla-golden record {capture.name}"])
    for pattern in capture.declared:
        if not error and not any(captures.matches(pattern, each) for each in ids):
            error = f"its settings name '{pattern}', and there is none. {suggestion(pattern, ids)}"
    if error:
        declared = capture.declarations_of("")
        listings.append(Listing(capture.name, declared, error=error, capture=capture.name))
    sources = {file for each in events if isinstance(each, Imported) for file in each.files}
    return Found(listings, matching.left_out(), sources, failure, shared)


def _run_command(settings: Settings, capture: Capture, folder: Path, shown: bool) -> str:
    """Returns why it failed, if it did."""
    if imports.SPOOL in os.environ:
        raise UsageError(
            f"A capture's command would start that of '{capture.name}', perhaps without end. "
            "Take xla-golden itself out of the command."
        )
    if not capture.command:
        return f"it has no command. Run: xla-golden capture {capture.name} -- COMMAND"
    for name in (n for word in capture.command for n in VARIABLE.findall(word)):
        if name not in os.environ:
            return f"its command needs the environment variable {name}. Set it"
    words = [VARIABLE.sub(lambda found: os.environ[found[1]], word) for word in capture.command]
    with (folder / "output").open("wb") as log:
        try:
            status = subprocess.run(
                words,
                cwd=settings.root / capture.folder,
                env=_environment(folder),
                stdin=None if shown else subprocess.DEVNULL,
                stdout=None if shown else log,
                stderr=None if shown else log,
            ).returncode
        except OSError as error:
            return f"its command cannot start: {error.strerror}: {error.filename}"
    ending = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
    failure = f"its command {ending}: {shlex.join(capture.command)}\n{tail(folder / 'output')}"
    return failure.strip() if status else ""


def _environment(folder: Path) -> dict[str, str]:
    """Our own environment comes first, so that the command has the compiler that workers have."""
    added = {
        "PATH": (os.pathsep, OWN_PROGRAMS),
        "PYTHONPATH": (os.pathsep, str(Path(imports.__file__).with_name("startup"))),
        "PYTEST_PLUGINS": (",", f"{imports.__package__}.pytest_events"),
    }
    return {
        "PYTHONHASHSEED": "0",  # or the order of a set could change a program
        **os.environ,
        **{n: gap.join(filter(None, (own, os.environ.get(n)))) for n, (gap, own) in added.items()},
        imports.SPOOL: str(folder),
        places.VARIABLE: "",
    }


def _by_number(case_id: str) -> tuple[int, str]:
    return len(case_id), case_id


def _test_of(stem: str) -> str:
    return stem[: stem.rfind("/") + 1]


def _without_params(test: str) -> str:
    """Which params a test has may depend on the machine, so one that is absent may not be gone."""
    return test.partition("-")[0]


@dataclass
class _Matching:
    """Each golden first gets a call of its own test and function. Any program that is then left
    over is a new case, named after the first of its tests in the alphabet.
    """

    settings: Settings
    capture: Capture
    folder: Path
    stored: Sequence[str]
    events: Sequence[spool.Event]
    #: By id.
    cases: dict[str, Seen] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._seen = [
            replace(each, left_out=LeftOut.EXCLUDED) if self._is_of_excluded_test(each) else each
            for each in all_of(Seen, self.events)
        ]
        self._names: dict[str, set[str]] = defaultdict(set)
        for listed in all_of(Collected, self.events):  # pytest lists a file again for its doctests
            self._names[listed.place].update(map(_without_params, listed.names))
        ended = all_of(Ended, self.events)
        self._ended = {each.place for each in ended}
        self._passed = self._ended - {each.place for each in ended if not each.passed}
        self._calls: dict[str, dict[str, Seen]] = defaultdict(dict)
        for each in sorted(self._seen, key=lambda each: (each.stem, each.order, each.key)):
            if not each.left_out:
                self._calls[each.stem].setdefault(each.key, each)
        self._goldens: dict[str, Golden | None] = {}
        self._match_within_tests()
        self._match_across_tests()
        for call in (each for each in self._left_over() if not each.is_small):
            numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
            ids = (f"{self.capture.name}/{call.stem}{number}" for number in numbers)
            self.cases[next(e for e in ids if e not in self.cases and e not in self.stored)] = call
        self._keep_the_order_of_calls()

    def _is_of_excluded_test(self, call: Seen) -> bool:
        """Its programs are then left to the other tests that run them."""
        any_function = f"{self.capture.name}/{_test_of(call.stem)}\0"
        return not call.left_out and self.capture.excludes(any_function)

    def _keep_the_order_of_calls(self) -> None:
        """Only their order tells two calls apart that take the same, as for training and testing.

        Otherwise an edit that makes them trade programs would pass.
        """
        stems, alike = Counter(map(stem_of, self.cases)), defaultdict(list)
        for case_id, call in self.cases.items():
            if stems[stem_of(case_id)] > 1:
                alike[stem_of(case_id), call.stem, self._signature(call)].append(case_id)
        for ids in alike.values():
            calls = sorted((self.cases[each] for each in ids), key=lambda each: each.order)
            if len({each.thread for each in calls}) == 1:
                self.cases |= zip(sorted(ids, key=_by_number), calls, strict=True)

    def _signature(self, call: Seen) -> frozenset[object]:
        """The shapes and types of its arguments, also of those that the program does not use."""
        values = captured.read(self.folder / call.file).values.items()
        return frozenset((name, each.shape, dtypes.resolve(each.dtype)) for name, each in values)

    def _match_within_tests(self) -> None:
        by_stem = defaultdict(list)
        for case_id in sorted(self.stored, key=_by_number):
            by_stem[stem_of(case_id)].append(case_id)
        claimed: set[str] = set()
        for stem, ids in sorted(by_stem.items(), key=lambda item: len(self._calls[item[0]])):
            calls = sorted(self._calls[stem].values(), key=lambda e: (e.key in claimed, e.is_small))
            if len(ids) + len(calls) > 2:
                self._pair(ids, calls, self._is_same_program)
                self._pair(ids, calls, self._takes_the_same)
            self._pair(ids, calls, lambda *_: True)
            claimed |= {self.cases[each].key for each in ids if each in self.cases}

    def _match_across_tests(self) -> None:
        """As under `-k`, where a program comes only from another of its tests."""
        ids = [e for e in self.stored if e not in self.cases and not self._test_is_gone(e)]
        ids = [each for each in ids if not self.capture.excludes(each)]
        calls = self._left_over()

        def function(stem: str) -> str:
            return re.split("[/.]", stem)[-1]

        def fits(case_id: str, call: Seen) -> bool:
            same_name = function(stem_of(case_id)) == function(call.stem)
            return same_name and self._is_same_program(case_id, call)

        self._pair(ids, calls, fits)

    def _pair(
        self, ids: Sequence[str], calls: list[Seen], fits: Callable[[str, Seen], bool]
    ) -> None:
        """Takes the calls that it pairs out of the list."""
        for case_id in (each for each in ids if each not in self.cases):
            if call := next((each for each in calls if fits(case_id, each)), None):
                calls.remove(call)
                self.cases[case_id] = call

    def _left_over(self) -> list[Seen]:
        claimed, first = {each.key for each in self.cases.values()}, dict[str, Seen]()
        for stem in sorted(self._calls):
            for key, call in self._calls[stem].items():
                first.setdefault(key, call)
        return [call for key, call in first.items() if key not in claimed]

    def _golden(self, case_id: str) -> Golden | None:
        if case_id not in self._goldens:
            self._goldens[case_id] = None
            with contextlib.suppress(BadGoldenError):  # its check reports that
                self._goldens[case_id] = Folder(self.settings.goldens / case_id).golden()
        return self._goldens[case_id]

    def _takes_the_same(self, case_id: str, call: Seen) -> bool:
        golden, fresh = self._golden(case_id), captured.read(self.folder / call.file)
        values, names = fresh.values | fresh.compiled.constants, fresh.compiled.lowered.parameters
        return (
            golden is not None
            and golden.lowered.parameters == names
            and all(
                (old.shape, old.dtype) == (values[name].shape, dtypes.resolve(values[name].dtype))
                for name, old in golden.data.arrays.items()
                if name in values
            )
        )

    def _is_same_program(self, case_id: str, call: Seen) -> bool:
        golden = self._golden(case_id)
        if not (golden and self._takes_the_same(case_id, call)):
            return False
        if golden.declarations.flags != call.flags:
            return False
        fresh = captured.read(self.folder / call.file).compiled
        digests = {n: e for n, e in fresh.constants.items() if n.startswith(captured.DIGEST)}
        if any(golden.data.inputs.get(name) != each for name, each in digests.items()):
            return False
        if fresh.text:
            return snapshots.review(fresh.text, fresh.lowered).text == golden.hlo
        return fresh.lowered.module == golden.lowered.module

    def _test_is_gone(self, case_id: str) -> bool:
        """Whether pytest has listed the folder, file or class that the test was in, without it."""
        *parts, _ = stem_of(case_id).split("/")
        above = ("".join(f"{each}/" for each in parts[:end]) for end in range(len(parts)))
        return any(
            place in self._names and _without_params(name) not in self._names[place]
            for place, name in zip(above, parts, strict=True)
        )

    def listings(self, failure: str) -> Iterator[Listing]:
        capture = self.capture
        for case_id in sorted({*self.cases, *self.stored}):
            listing = Listing(case_id, capture.declarations_of(case_id), capture=capture.name)
            if capture.excludes(case_id):
                yield from [replace(listing, unused=True)] * (case_id in self.stored)
            elif case_id in self.cases:
                call = self.cases[case_id]
                declared = replace(listing.declarations, flags=call.flags)
                yield replace(listing, declarations=declared, captured=self.folder / call.file)
            else:
                yield replace(listing, unused=True, unreached=self._why_not(case_id, failure))

    def _why_not(self, case_id: str, failure: str) -> str:
        """Says why the golden's program may still exist; empty if it is known to be gone."""
        stem = stem_of(case_id)
        if problems := [each.problem for each in self._seen if each.stem == stem and each.problem]:
            return f"it can no longer be captured: {problems[0]}"
        if failure:
            return "the command failed"
        if _test_of(stem) in self._passed or self._test_is_gone(case_id):
            return ""
        return "its test did not run" if "/" in stem else "it is gone, or the command ended early"

    def sharing(self) -> Sharing:
        path = self.settings.goldens / self.capture.name / sharing.FILE
        ids = defaultdict[str, frozenset[str]](frozenset)
        for case_id, call in self.cases.items():
            ids[call.key] |= set() if self.capture.excludes(case_id) else {case_id}
        if stored := sharing.read(path):
            stored = {stem: e for stem, e in stored.items() if not self._test_is_gone(f"/{stem}")}
        stems = {stem for stem in stored or () if not self._ended or _test_of(stem) in self._ended}
        stems |= {each.stem for each in self._seen}
        return Sharing(path, stored, {stem: self._programs_of(stem, ids) for stem in stems})

    def _programs_of(self, stem: str, ids: Mapping[str, frozenset[str]]) -> list[frozenset[str]]:
        """In the order of their ids or, where they take the same, of their calls."""
        calls = [each for each in self._calls[stem].values() if ids[each.key]]
        calls.sort(key=lambda each: min(ids[each.key]))
        if len(calls) > 1 and len({each.thread for each in calls}) == 1:
            alike = defaultdict(list)
            for each in calls:
                alike[self._signature(each)].append(each)
            calls = [e for own in alike.values() for e in sorted(own, key=lambda e: e.order)]
        return [ids[each.key] for each in calls]

    def left_out(self) -> dict[LeftOut, list[Seen]]:
        found: dict[LeftOut, dict[str, Seen]] = defaultdict(dict)
        kept = {each.key for each in self.cases.values()}
        for each in self._seen:
            if each.left_out and each.key not in kept:
                found[each.left_out].setdefault(each.key, each)
        for each in self._left_over():
            found[LeftOut.SMALL][each.key] = each
        for case_id, call in self.cases.items():
            if self.capture.excludes(case_id):
                found[LeftOut.EXCLUDED][case_id] = call
        return {reason: list(found[reason].values()) for reason in LeftOut if reason in found}
