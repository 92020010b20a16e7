"""Reports which elements a declared fault makes wrong, now and when it was recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from xla_golden.cases.declarations import covers
from xla_golden.engine.task import Task
from xla_golden.numerics.compare import WHOLE_OUTPUT, Mismatch
from xla_golden.numerics.dtypes import Array
from xla_golden.store import known_elements
from xla_golden.store.folder import KNOWN_SUFFIX
from xla_golden.store.golden import Golden
from xla_golden.verdict import declared
from xla_golden.verdict.finding import Kind
from xla_golden.verdict.observations import (
    WHOLE_CASE,
    Compared,
    Note,
    Observation,
    RecordedElements,
)

_EAGER_FILE = f"eager{KNOWN_SUFFIX}"
_NONE = np.array([], np.int64)


def covers_whole_outputs(golden: Golden, kind: Kind) -> bool:
    """Whether it declares such a fault, and is from a release that stored no wrong elements."""
    return not golden.seed and any(each.kind == kind for each in golden.declarations.known)


def recorded_elements(task: Task, golden: Golden, kind: Kind) -> Iterator[RecordedElements]:
    """Yields what the stored files say. A target that has no file is held to those of others."""
    if all(each.kind != kind for each in task.owed.declarations.known):
        return
    stored = {} if kind is Kind.LOWERING else _on_any_target(task, golden)
    stored |= known_elements.read(task.folder, _file(task, kind), golden)
    if any((f.kind, f.severity, f.output) == (kind, "error", None) for f in golden.findings):
        stored[WHOLE_CASE] = WHOLE_OUTPUT  # as where eager dies, and so can write no file
    is_unknown = not stored and covers_whole_outputs(golden, kind)
    yield RecordedElements(kind, None if is_unknown else stored)


def with_elements(
    task: Task, golden: Golden, kind: Kind, compared: Compared, mismatches: Sequence[Mismatch]
) -> Iterator[Observation]:
    """Yields the comparison with its wrong elements, and under `record` stores them.

    They are stored once for a program and its data, so recording again does not excuse a fault
    that has spread.
    """
    name = _file(task, kind)
    if task.draft and all(k.kind != kind or k.whole_outputs for k in task.owed.declarations.known):
        task.draft.write(name, None)
    in_force = declared.in_force(task.owed, task.setup.ran_on.toolchain)
    faults = [each for each in in_force if each.kind == kind and not each.whole_outputs]
    covered = [f for f in compared.facts if any(declared.describes(k, f) for k in faults)]
    wrong = {fact.output or WHOLE_CASE: WHOLE_OUTPUT for fact in covered}
    for output in wrong.keys() & {each.output for each in mismatches}:
        own_elements = [each.elements for each in mismatches if each.output == output]
        wrong[output] = np.unique(np.concatenate(own_elements))  # of all runs, under `mesh-N`
    yield replace(compared, wrong=wrong)
    if not wrong:
        return
    (stored,) = recorded_elements(task, golden, kind)
    own = known_elements.read(task.folder, name, golden)
    if task.draft and task.records_faults and wrong.keys() - own.keys():
        outputs = (
            n for n in (*golden.outputs, WHOLE_CASE) if any(covers(k.outputs, n) for k in faults)
        )
        elements = dict.fromkeys(outputs, _NONE) | wrong | own
        task.draft.write(name, known_elements.text_of(elements, golden))
        stored = RecordedElements(kind, elements)
    yield stored
    if stored.by_output is None:
        yield Note(
            f"its known '{kind}' fault covers whole outputs until you run: {task.golden_command}"
        )


def _file(task: Task, kind: Kind) -> str:
    return _EAGER_FILE if kind is Kind.LOWERING else task.setup.stem + KNOWN_SUFFIX


def _on_any_target(task: Task, golden: Golden) -> dict[str, Array]:
    merged: dict[str, Array] = {}
    for name in set(task.folder.names(KNOWN_SUFFIX)) - {_EAGER_FILE}:
        for output, elements in known_elements.read(task.folder, name, golden).items():
            merged[output] = np.union1d(merged.get(output, _NONE), elements)
    return merged
