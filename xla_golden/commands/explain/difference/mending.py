"""Tells candidates apart by trying edits to their lines, in memory, until the outputs are right."""

import contextlib
import re
import time
import tokenize
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from xla_golden.cases import importing
from xla_golden.commands.explain.difference import edits
from xla_golden.commands.explain.difference.counterparts import distance
from xla_golden.commands.explain.difference.values import Place, Run
from xla_golden.commands.explain.samples import Explanation
from xla_golden.errors import CaseError
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import widen
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import binding, budgets
from xla_golden.reference.interpreter import Interpreted
from xla_golden.workers.protocol import set_timeout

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
        started, mending = time.monotonic(), dict[Place, edits.Edit]()
        try:
            self._limit = min(_NEAR, self._error() / _NEARER)
        except CaseError as error:
            caveat = f"no edits were tried, since the case cannot be built again: {error}"
            return replace(found, caveats=(*found.caveats, caveat))
        set_timeout(30 + 5 * (each_try := time.monotonic() - started))  # a loop may become endless
        tries: dict[tuple[str, str], tuple[Place, edits.Edit]] = {}
        for place in places:
            file, _, number = place.line.rpartition(":")
            for edit in self._edits(file, int(number)) if file.endswith(".py") else ():
                own = place if edit.line == int(number) else Place(f"{file}:{edit.line}")
                if own is place or (file, edit.source) not in tries:
                    tries[file, edit.source] = own, edit
        if (seconds := _SHARE * each_try * len(tries)) > deadline - started:
            caveat = f"no edits were tried, which needs a --time-limit of over {seconds:.0f}"
            return replace(found, caveats=(*found.caveats, caveat))
        for (file, _), (own, edit) in tries.items():
            if time.monotonic() > deadline:
                break
            if all(own.line != each.line for each in mending) and self._mends(file, edit):
                mending[own] = edit
        else:
            if len(mending) == 1:
                ((own, edit),) = mending.items()
                cause = f"With `{edit.after}` for `{edit.before}`, every output is right."
                scope = own.scope or None
                return replace(found, cause=cause, source=own.line, scope=scope, candidates=())
        shown = (
            f" With `{e.after}` at {p.line}, every output is right." for p, e in mending.items()
        )
        candidates = tuple(dict.fromkeys([*map(str, mending), *found.candidates]))
        return replace(found, cause=found.cause + "".join(shown), candidates=candidates)

    def _edits(self, file: str, line: int) -> list[edits.Edit]:
        with tokenize.open(self._root / file) as source:
            return list(edits.of_line(source.read(), line, self._hints))

    def _mends(self, file: str, edit: edits.Edit) -> bool:
        # Most edits give a program that cannot be traced.
        with contextlib.suppress(Exception), importing.edited(self._root, file, edit.source):
            return self._error() <= self._limit
        return False

    def _error(self) -> float:
        lowered, arrays = self._build()
        module = binding.prepare(lowered.module)
        program = Interpreted(lowered, widen.widened(module) if self._wide else module)
        outputs, work, _ = program.measure(arrays, limit=self._work_limit)
        self._work_limit = self._work_limit or budgets.work_limit(work)
        return max(distance(self._right.outputs[n], outputs[n]) for n in self._names)
