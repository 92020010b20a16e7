"""Reports which elements a declared fault makes wrong, now and when it was recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from xla_golden.cases.declarations import covers
from xla_golden.engine.task import Task, Write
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


def recorded_elements(task: Task, golden: Golden, kind: Kind) -> Iterator[RecordedElements]:
    """Yields what the stored files say. A target that has no file is held to those of others."""
    if any(each.kind == kind for each in task.owed.declarations.known):
        others = {} if kind is Kind.LOWERING else _on_any_target(task, golden)
        yield RecordedElements(
            kind, others | known_elements.read(task.folder, _file(task, kind), golden)
        )


def with_elements(
    task: Task, golden: Golden, kind: Kind, compared: Compared, mismatches: Sequence[Mismatch]
) -> Iterator[Observation | Write]:
    """Yields the comparison with its wrong elements, and under `record` the file that stores them.

    They are stored once for a program and its data, so recording again does not excuse a fault
    that has spread.
    """
    name = _file(task, kind)
    if task.update and all(each.kind != kind for each in task.owed.declarations.known):
        yield Write(name, None)
    faults = [each for each in declared.in_force(task.owed) if each.kind == kind]
    covered = [f for f in compared.findings if any(declared.describes(k, f) for k in faults)]
    wrong = {finding.output or WHOLE_CASE: WHOLE_OUTPUT for finding in covered}
    for output in wrong.keys() & {each.output for each in mismatches}:
        own_elements = [each.elements for each in mismatches if each.output == output]
        wrong[output] = np.unique(np.concatenate(own_elements))  # of all runs, under `mesh-N`
    yield replace(compared, wrong=wrong)
    if not wrong:
        return
    (stored,) = recorded_elements(task, golden, kind)
    own = known_elements.read(task.folder, name, golden)
    if task.update and wrong.keys() - own.keys():
        outputs = (
            n for n in (*golden.outputs, WHOLE_CASE) if any(covers(k.outputs, n) for k in faults)
        )
        stored = RecordedElements(kind, dict.fromkeys(outputs, _NONE) | wrong | own)
        yield Write(name, known_elements.text_of(stored.by_output, golden))
    yield stored
    if wrong.keys() - stored.by_output.keys():
        yield Note(
            f"its known '{kind}' fault covers whole outputs until you run: "
            + task.full_record_command
        )


def _file(task: Task, kind: Kind) -> str:
    return _EAGER_FILE if kind is Kind.LOWERING else task.setup.stem + KNOWN_SUFFIX


def _on_any_target(task: Task, golden: Golden) -> dict[str, Array]:
    merged: dict[str, Array] = {}
    for name in set(task.folder.names(KNOWN_SUFFIX)) - {_EAGER_FILE}:
        for output, elements in known_elements.read(task.folder, name, golden).items():
            merged[output] = np.union1d(merged.get(output, _NONE), elements)
    return merged
