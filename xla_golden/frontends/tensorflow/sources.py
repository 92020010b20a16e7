"""Where in the user's code an op was made."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from xla_golden.frontends.tensorflow import private
from xla_golden.frontends.tensorflow.trace import Trace

_OURS = str(Path(__file__).parents[2])


def users_line(frames: Iterable[Any], root: Path) -> str:
    """The innermost of the frames that is in the project, as "file:line"; empty if none is."""
    own = [
        frame
        for frame in frames
        if Path(frame.filename).is_relative_to(root)
        and "site-packages" not in frame.filename
        and not frame.filename.startswith(_OURS)
    ]
    return f"{Path(own[-1].filename).relative_to(root)}:{own[-1].lineno}" if own else ""


def line_of(trace: Trace, op_name: str, op_type: str, root: Path) -> str:
    """For an instruction's metadata. Its name may lead through nested functions and loops."""
    best, line = 0, ""
    wanted = op_name.split("/")
    for path, op in _operations(trace.function.graph, []):
        parts = trace.rename("/".join(path)).split("/")
        # Inlining adds and drops parts of the way, so the most parts in common win.
        score = (parts[-1] == wanted[-1]) * (len(set(parts) & set(wanted)) + (op.type == op_type))
        score = 2 * score + (parts == wanted)
        if score > best and (found := users_line(op.traceback or (), root)):
            best, line = score, found
    return line


def _operations(graph: Any, outer: list[str]) -> Iterator[tuple[list[str], Any]]:
    for op in graph.get_operations():
        yield [*outer, op.name], op
        for called in private.called_graphs(op):
            yield from _operations(called, [*outer, op.name])
