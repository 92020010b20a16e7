"""Tells candidates apart by trying edits to their lines, in memory, until the outputs are right."""

import contextlib
import re
import tempfile
import time
import tokenize
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from xla_golden.cache import dependencies, tracer
from xla_golden.cases import importing
from xla_golden.commands.explain.difference import edits
from xla_golden.commands.explain.difference.counterparts import distance
from xla_golden.commands.explain.difference.edits import Edit
from xla_golden.commands.explain.difference.values import Place, Run
from xla_golden.commands.explain.samples import Explanation
from xla_golden.errors import CaseError
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import widen
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import binding, budgets
from xla_golden.reference.interpreter import Interpreted
from xla_golden.workers import reads
from xla_golden.workers.protocol import set_timeout
from xla_golden.workers.read_only import read_only

#: Outputs are right if they are this near, and far nearer than they were.
_NEAR, _NEARER = 1e-4, 100
#: Most edits fail early, so on average one takes this share of the time of a whole run.
_SHARE = 0.3
#: Gives a case's module, and the data to run it on.
Build = Callable[[], tuple[Lowered, Arrays]]


class Mending:
    """`build` imports the case anew. `right` is the other program's run, and `wrong` its own."""

    def __init__(self, root: Path, build: Build, right: Run, wrong: Run, wide: bool) -> None:
        self._root, self._build, self._right, self._wide = root, build, right, wide
        self._names = right.outputs.keys() & wrong.outputs.keys()
        self._work_limit, self._limit = 0, 0.0
        arrays = (each.array for each in right.values if each.opcode == "constant")
        scalars = (e for e in arrays if e is not None and e.size == 1 and e.dtype.kind == "f")
        names = (each.place.scope for each in right.values if each.opcode == "parameter")
        self._hints = edits.Hints(
            {each.item() for each in scalars if np.isfinite(each).all()},
            sorted({re.split("[./]", each.strip("'"))[-1] for each in names}),
        )

    def explained(
        self, found: Explanation, places: Iterable[Place], deadline: float
    ) -> Explanation:
        """Names a line if an edit to it mends every output, and no edit to another does."""
        started, tries = time.monotonic(), self._tries(places)
        try:
            _require_no_writes()
            self._limit = min(_NEAR, (before := self._error()) / _NEARER)
        except CaseError as error:
            return _with_caveat(found, f"no edits were tried, since {error}")
        set_timeout(30 + 5 * (each_try := time.monotonic() - started))  # a loop may become endless
        if (seconds := _SHARE * each_try * len(tries)) > deadline - started:
            return _with_caveat(found, f"trying edits needs a --time-limit of over {seconds:.0f}")
        mending: dict[Place, Edit] = {}
        for (file, _), (place, edit) in tries.items():
            is_open = time.monotonic() < deadline and all(place.line != e.line for e in mending)
            if is_open and self._mends(file, edit):
                mending[place] = edit
        is_whole = time.monotonic() < deadline
        if len(mending) == 1 and is_whole:
            ((place, edit),) = mending.items()
            if not self._may_only_compensate(edit):
                cause = f"With `{edit.after}` for `{edit.before}`, every output is right."
                size = f"the outputs differ by up to {before:.3g} of their size"
                named = replace(found, cause=cause, source=place.line, difference=size)
                return replace(named, scope=place.scope or None, candidates=())
        shown = (
            f" With `{e.after}` at {p.line}, every output is right." for p, e in mending.items()
        )
        candidates = tuple(dict.fromkeys([*map(str, mending), *found.candidates]))
        return replace(found, cause=found.cause + "".join(shown), candidates=candidates)

    def _tries(self, places: Iterable[Place]) -> dict[tuple[str, str], tuple[Place, Edit]]:
        """Returns each edit once, by its file and that file's new source."""
        tries: dict[tuple[str, str], tuple[Place, Edit]] = {}
        for place in places:
            file, _, number = place.line.rpartition(":")
            for edit in self._edits(file, int(number)) if file.endswith(".py") else ():
                own = place if edit.line == int(number) else Place(f"{file}:{edit.line}")
                if own is place or (file, edit.source) not in tries:
                    tries[file, edit.source] = own, edit
        return tries

    def _may_only_compensate(self, edit: Edit) -> bool:
        """A factor that the other program has too is likely right, and another line lacks one."""
        theirs = [abs(each) for each in self._hints.constants]
        return any(np.isclose(theirs, [[e], [1 / e]], 1e-6, 0).any() for e in edit.factors)

    def _edits(self, file: str, line: int) -> list[Edit]:
        with tokenize.open(self._root / file) as source:
            return list(edits.of_line(source.read(), line, self._hints))

    def _mends(self, file: str, edit: Edit) -> bool:
        # Most edits give a program that cannot be traced.
        with contextlib.suppress(Exception), importing.edited(self._root, file, edit.source):
            return self._error() <= self._limit
        return False

    def _error(self) -> float:
        with read_only():
            lowered, arrays = self._build()
        module = binding.prepare(lowered.module)
        program = Interpreted(lowered, widen.widened(module) if self._wide else module)
        outputs, work, _ = program.measure(arrays, limit=self._work_limit)
        self._work_limit = self._work_limit or budgets.work_limit(work)
        return max(distance(self._right.outputs[n], outputs[n]) for n in self._names)


def _require_no_writes() -> None:
    """Nothing holds native code back, so a case that has written a file might write an edit."""
    if (log := reads.take_log()) is None:
        raise CaseError(tracer.MISSING)
    for path in dependencies.written(log, tempfile.gettempdir()):
        raise CaseError(f"it writes to {path}")


def _with_caveat(found: Explanation, caveat: str) -> Explanation:
    return replace(found, caveats=(*found.caveats, caveat))
