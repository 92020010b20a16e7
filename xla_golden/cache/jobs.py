"""Stores what a job saw beside what it depends on, and gives it back while none of that changes."""

import functools
import pickle
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from xla_golden.cache import dependencies, files, machine, tracer
from xla_golden.cache.dependencies import Dependencies, Inspector
from xla_golden.workers.reads import INSTALLED, Kind, Logs
from xla_golden.workers.worker import Outcome

#: Part of every entry's name. Raise it when `_Entry` changes.
_FORMAT = 1


class _Entry(TypedDict, total=False):
    #: Why the job has to run next time. An entry with this has nothing else.
    refusal: str
    #: The digests of `Key.given`.
    given: dict[str, str]
    #: The file with the dependencies of the imports that came before the job, which many share.
    imports: str
    dependencies: Dependencies
    #: Pickled, and loaded only once xla-golden's code is known to be the same.
    events: bytes


@dataclass(frozen=True)
class Key:
    """A job, as far as it is known before it runs."""

    #: Says which job it is. The cache keeps one entry for each name and project.
    name: tuple[str, ...]
    #: All that the job is given, each under words such as "the settings".
    given: Mapping[str, object]


@dataclass(frozen=True)
class Miss:
    """Why a job has to run."""

    reason: str


class Cache:
    """One project's entries. Safe to use from several threads, and beside other processes.

    While `watching`, it keeps what failed jobs saw in memory, so that only an edit repeats them.
    """

    def __init__(self, root: Path, watching: bool = False) -> None:
        self.tracer, self.inspector, self._watching = tracer.built(), Inspector(), watching
        #: While watching, the files and folders that jobs depend on, apart from installed ones.
        self.watched: Dependencies = {}
        self._project = (str(_FORMAT), str(root))
        self._lock = threading.Lock()
        self._stored_imports: dict[bytes, str] = {}
        self._import_changes: dict[str, Miss | None] = {}
        self._failed: dict[str, _Entry] = {}

    def close(self) -> None:
        self.inspector.save()
        if self._stored_imports:
            files.remove_unused()

    def load(self, key: Key) -> tuple[Any, ...] | Miss:
        """Returns what the job yielded, if nothing that it depends on has changed since."""
        name = self._name(key)
        stored = files.read(name)
        entry: _Entry = self._failed.get(name) or (pickle.loads(stored) if stored else {})
        if not entry:
            return Miss("no earlier pass is stored" if self.tracer else tracer.MISSING)
        if "refusal" in entry:
            return Miss(entry["refusal"])
        for words, digest in self._given(key).items():
            if entry["given"].get(words) != digest:
                return Miss(f"{words} changed")
        if miss := self._import_change(entry["imports"]):
            return miss
        if changed := self.inspector.first_change(entry["dependencies"]):
            return Miss(dependencies.describe(changed))
        self._watch(entry["dependencies"])
        events: tuple[Any, ...] = pickle.loads(entry["events"])
        return events

    def store(
        self, key: Key, outcome: Outcome[Any], variables: Mapping[str, str], failed: bool = False
    ) -> None:
        """Stores what a job saw that inherited `variables`, or else that it must run again."""
        name, logs = self._name(key), outcome.reads
        self._failed.pop(name, None)
        files.remove(name)  # also where there is no room to write
        if outcome.death:
            entry = _Entry(refusal="its worker died the last time")
        elif logs is None:
            entry = _Entry(refusal="its reads were not seen" if self.tracer else tracer.MISSING)
        else:
            made = dependencies.relevant(logs.worker, logs.scratch)
            entry = _Entry(
                given=self._given(key),
                imports=self._store_imports(logs, variables),
                dependencies=self.inspector.dependencies(made, variables),
                events=pickle.dumps(outcome.events),
            )
            self._watch(entry["dependencies"])
            if failed and self._watching:
                self._failed[name] = entry
            if failed:
                entry = _Entry(refusal="it failed the last time")
        files.write(name, pickle.dumps(entry))

    def imports_changed(self) -> bool:
        """Looks again at what servers have imported. If that changed, they must be replaced."""
        known = {*self._stored_imports.values()}
        self._import_changes.clear()
        return any(self._import_change(name) for name in known)

    def watch_files(self, paths: Iterable[str]) -> None:
        """For files that were read outside any job."""
        keys = (Kind.CONTENT + path for path in paths if self._watching)
        self._watch({key: self.inspector.state(key, {}) for key in keys})

    def _name(self, key: Key) -> str:
        return f"job-{files.digest(ascii((*self._project, *key.name)).encode())}"

    def _given(self, key: Key) -> dict[str, str]:
        return {**self._surroundings, **{words: _digest(v) for words, v in key.given.items()}}

    @functools.cached_property
    def _surroundings(self) -> dict[str, str]:
        code = [self.inspector.state(Kind.CONTENT + path, {}) for path in machine.own_files()]
        return {
            "xla-golden's own code": _digest(code),
            "Python": _digest(machine.python()),
            "the processor": _digest(machine.processor()),
            "the current folder": _digest(Path.cwd()),
        }

    def _store_imports(self, logs: Logs, variables: Mapping[str, str]) -> str:
        with self._lock:
            if logs.server not in self._stored_imports:
                made = dependencies.relevant(logs.server, logs.scratch)
                # Packages ask programs such as `uname` about the machine while they are imported.
                traced = (each for each in made if each.kind != Kind.UNTRACEABLE)
                found = self.inspector.dependencies(traced, variables)
                content = pickle.dumps(dict(sorted(found.items())))
                name = self._stored_imports[logs.server] = f"imports-{files.digest(content)}"
                files.write(name, content)
                self._watch({k: v for k, v in found.items() if v != dependencies.ABSENT})
            return self._stored_imports[logs.server]

    def _import_change(self, name: str) -> Miss | None:
        with self._lock:
            if name not in self._import_changes:
                miss: Miss | None = Miss("no earlier pass is stored")
                if stored := files.read(name):
                    changed = self.inspector.first_change(pickle.loads(stored))
                    miss = Miss(dependencies.describe(changed)) if changed else None
                self._import_changes[name] = miss
            return self._import_changes[name]

    def _watch(self, found: Dependencies) -> None:
        for key, state in found.items() if self._watching else ():
            is_path = key[0] not in (Kind.VARIABLE, Kind.UNTRACEABLE)
            if is_path and not f"{key[1:]}/".startswith(INSTALLED):
                self.watched.setdefault(key, state)


def _digest(value: object) -> str:
    return files.digest(ascii(msgspec.to_builtins(value, enc_hook=repr)).encode())
