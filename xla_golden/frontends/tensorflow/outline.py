"""Describes a traced graph without its names, which depend on what else a process has built."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_NAMES = ("shared_name", "token", "container")


def of(function: Any) -> bytes:
    graph = function.graph.as_graph_def()
    library = {each.signature.name: each for each in graph.library.function}
    return repr(list(_nodes(graph.node, (), library))).encode()


def _nodes(
    nodes: Sequence[Any], arguments: Sequence[str], library: Mapping[str, Any]
) -> Iterator[object]:
    numbers = {name: i for i, name in enumerate([*arguments, *(node.name for node in nodes)])}
    for node in nodes:
        sources = (each.partition(":") for each in node.input if not each.startswith("^"))
        yield _function(node.op, library), [(numbers[name], port) for name, _, port in sources]
        for key, value in sorted(node.attr.items()):
            if callees := [each.name for each in (value.func, *value.list.func) if each.name]:
                yield key, [_function(name, library) for name in callees]
            elif key not in _NAMES and not key.startswith("_"):
                yield key, value.SerializeToString(deterministic=True)


def _function(name: str, library: Mapping[str, Any]) -> object:
    """Returns an op's name as it is."""
    if name not in library:
        return name
    arguments = [each.name for each in library[name].signature.input_arg]
    others = {key: each for key, each in library.items() if key != name}
    return list(_nodes(library[name].node_def, arguments, others))
