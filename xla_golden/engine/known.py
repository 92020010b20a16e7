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
from xla_golden.verdict.observations import Compared, Note

_EAGER_FILE = f"eager{KNOWN_SUFFIX}"
_NONE = np.array([], np.int64)


def with_elements(
    task: Task, golden: Golden, kind: Kind, compared: Compared, mismatches: Sequence[Mismatch]
) -> Iterator[Compared | Note | Write]:
    """Yields the comparison with its elements, and under `record` the file that stores them.

    A target that has no file of its own is held to those of the others. Elements are stored once
    for a program and its data, so recording again does not excuse a fault that has spread.
    """
    name = _EAGER_FILE if kind is Kind.LOWERING else task.setup.stem + KNOWN_SUFFIX
    if task.update and all(each.kind != kind for each in task.owed.declarations.known):
        yield Write(name, None)
    faults = [each for each in declared.in_force(task.owed) if each.kind == kind]
    covered = [f for f in compared.findings if any(declared.describes(k, f) for k in faults)]
    if not covered:
        yield compared
        return
    # The name "" stands for a finding about no single output.
    wrong = {finding.output or "": WHOLE_OUTPUT for finding in covered}
    wrong |= {each.output: each.elements for each in mismatches if each.output in wrong}
    own = known_elements.read(task.folder, name, golden)
    recorded = ({} if kind is Kind.LOWERING else _on_any_target(task, golden)) | own
    beyond = (n for n in wrong if n not in recorded or np.setdiff1d(wrong[n], recorded[n]).size)
    if task.update and any(output not in own for output in beyond):
        outputs = {
            n for n in (*golden.outputs, "") if any(covers(each.outputs, n) for each in faults)
        }
        recorded = {output: wrong.get(output, _NONE) for output in outputs | set(wrong)} | own
        yield Write(name, known_elements.text_of(recorded, golden))
    yield replace(compared, wrong=wrong, wrong_when_recorded=recorded)
    if wrong.keys() - recorded.keys():
        yield Note(
            f"its known '{kind}' fault covers whole outputs until you run: {task.record_command}"
        )


def _on_any_target(task: Task, golden: Golden) -> dict[str, Array]:
    merged: dict[str, Array] = {}
    for name in set(task.folder.names(KNOWN_SUFFIX)) - {_EAGER_FILE}:
        for output, elements in known_elements.read(task.folder, name, golden).items():
            merged[output] = np.union1d(merged.get(output, _NONE), elements)
    return merged
