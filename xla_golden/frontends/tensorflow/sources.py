"""Where in the user's code an op was made."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xla_golden.cases.importing import users_line
from xla_golden.frontends.tensorflow import private
from xla_golden.frontends.tensorflow.trace import Trace


class Sources:
    def __init__(self, trace: Trace) -> None:
        self._by_last_part: dict[str, list[tuple[list[str], Any]]] = {}
        for path, op in _operations(trace.function.graph, []):
            parts = trace.rename("/".join(path)).split("/")
            self._by_last_part.setdefault(parts[-1], []).append((parts, op))

    def lines_of(self, op_name: str, op_type: str, root: Path) -> list[str]:
        """For an instruction's metadata. Its name may lead through nested functions and loops."""
        best, lines = 0, list[str]()
        wanted = op_name.split("/")
        for parts, op in self._by_last_part.get(wanted[-1], ()):
            # Inlining adds and drops parts of the way, so the most parts in common win.
            score = 2 * (len(set(parts) & set(wanted)) + (op.type == op_type)) + (parts == wanted)
            stack = (users_line([frame], root) for frame in op.traceback or ())
            if score > best and (found := list(filter(None, stack))):
                best, lines = score, found[::-1]
        return lines


def _operations(graph: Any, outer: list[str]) -> Iterator[tuple[list[str], Any]]:
    for op in graph.get_operations():
        yield [*outer, op.name], op
        for called in private.called_graphs(op):
            yield from _operations(called, [*outer, op.name])
