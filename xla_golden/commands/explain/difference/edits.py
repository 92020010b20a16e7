"""The small edits to a line of Python that would undo the usual slips of a rewrite."""

import ast
import copy
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_PRODUCTS = (ast.Mult, ast.Div)
_OPERATORS: Sequence[Sequence[type]] = (
    (ast.Add, ast.Sub),
    _PRODUCTS,
    (ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
)
#: Parts of a function's name that are easily taken for each other.
_ALIKE = (
    ("sum", "mean"),
    ("max", "min"),
    ("sin", "cos"),
    ("floor", "ceil"),
    ("relu", "gelu", "silu", "tanh", "sigmoid"),
)
_MOST_SWAPPED, _MOST_CONSTANTS = 6, 4


class Edit(NamedTuple):
    line: int
    #: The expression as it is, and as it would be.
    before: str
    after: str
    #: The whole file with the edit.
    source: str
    #: The numbers that it no longer multiplies or divides by.
    factors: Collection[float]


class Hints(NamedTuple):
    """What the other program and the data suggest in the place of a literal."""

    constants: Collection[float]
    keys: Sequence[str]


def of_line(source: str, line: int, hints: Hints) -> Iterator[Edit]:
    """Yields the edits to the statement on that line, and to the numbers that it takes by name."""
    tree = ast.parse(source)
    around: list[Any] = [
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.stmt) and each.lineno <= line <= (each.end_lineno or 0)
    ]
    if not around or isinstance(statement := around[-1], ast.FunctionDef | ast.ClassDef):
        return
    functions = [each for each in around if isinstance(each, ast.FunctionDef)]
    editor = _Editor(sorted({n for e in functions for n in _variables(e, statement.lineno)}), hints)
    parts = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
    for part in parts:
        whole = *editor.with_names_traded(part), _negated(part)
        yield from _spliced(
            source, part, [*editor.inside(part), *((part.lineno, e) for e in whole)]
        )
    used, numbers = set().union(*map(_names_in, parts)), _Editor((), hints, only_numbers=True)
    bodies = itertools.chain(tree.body, *(each.body for each in functions))
    for each in (each for each in bodies if isinstance(each, ast.Assign)):
        if each.lineno < statement.lineno and used & _names_in(each.targets[0]):
            yield from _spliced(source, each.value, numbers.inside(each.value))


def _spliced(source: str, part: Any, others: Iterable[tuple[int, ast.AST]]) -> Iterator[Edit]:
    rows, last, before = io.StringIO(source).readlines(), part.end_lineno, ast.unparse(part)
    head = "".join(rows[: part.lineno - 1]) + _cut(rows[part.lineno - 1], 0, part.col_offset)
    tail = _cut(rows[last - 1], part.end_col_offset, None) + "".join(rows[last:])
    for after, (line, new) in {ast.unparse(new): (line, new) for line, new in others}.items():
        if after != before:
            factors = _factors(part) - _factors(new)
            yield Edit(line, before, after, f"{head}({after}){tail}", factors)


def _factors(node: ast.AST) -> Counter[float]:
    products = (e for e in ast.walk(node) if isinstance(e, ast.BinOp) and type(e.op) in _PRODUCTS)
    numbers = (_number(side) for each in products for side in (each.left, each.right))
    return Counter(map(abs, filter(None, numbers)))


def _negated(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return node.operand
    return ast.UnaryOp(ast.USub(), node)


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _cut(row: str, start: int | None, end: int | None) -> str:
    """Python counts columns in bytes."""
    return row.encode()[start:end].decode()


def _variables(function: ast.FunctionDef, line: int) -> Iterator[str]:
    """Yields its arguments, and the names that it binds before that line."""
    yield from (each.arg for each in (*function.args.args, *function.args.kwonlyargs))
    for statement in (each for each in function.body if not isinstance(each, ast.FunctionDef)):
        for each in ast.walk(statement):
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                yield from [each.id] * (each.lineno < line)


@dataclass(frozen=True)
class _Editor:
    variables: Sequence[str]
    hints: Hints
    only_numbers: bool = False

    def inside(self, node: Any) -> Iterator[tuple[int, Any]]:
        """Yields copies of the node with one thing changed, each with that thing's line."""
        yield from ((node.lineno, each) for each in self._in_place_of(node))
        for field, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            for position, child in enumerate(children):
                # No other function is called than the line's own, or one much like it.
                is_called = field == "func" and isinstance(child, ast.Name)
                if isinstance(child, ast.AST) and not is_called and _number(node) is None:
                    for line, new in self.inside(child):
                        others = [*children[:position], new, *children[position + 1 :]]
                        yield line, _with(node, field, others if children is value else new)
                        if field == "elts":  # a slip may be repeated, as for height and width
                            same = [new if ast.dump(e) == ast.dump(child) else e for e in children]
                            yield line, _with(node, field, same)

    def with_names_traded(self, part: ast.expr) -> Iterator[ast.expr]:
        used = _names_in(part).intersection(self.variables)
        for a, b in itertools.combinations(sorted(used)[:_MOST_SWAPPED], 2):
            for each in ast.walk(traded := copy.deepcopy(part)):
                if isinstance(each, ast.Name):
                    each.id = {a: b, b: a}.get(each.id, each.id)
            yield traded

    def _in_place_of(self, node: Any) -> Iterator[Any]:
        if (number := _number(node)) is not None:
            yield from (ast.parse(f"({e})", mode="eval").body for e in self._numbers(number))
        if number is not None or self.only_numbers:
            return
        match node:
            case ast.Constant(bool(value)):
                yield ast.Constant(not value)
            case ast.Constant(str(text)) if "->" in text:
                yield from map(ast.Constant, _einsums(text))
            case ast.Constant(str(text)) if text in self.hints.keys:
                yield from map(ast.Constant, self.hints.keys)
            case ast.Name(name, ast.Load()) if name in self.variables:
                yield from map(ast.Name, self.variables)
                yield _negated(node)
            case ast.Tuple(items) | ast.List(items):
                yield from (_with(node, "elts", each) for each in _swaps(items))
                yield _with(node, "elts", list(map(_negated, items)))
            case ast.UnaryOp(_, inner) | ast.Attribute(inner, "T" | "mT"):
                yield inner
            case ast.BinOp(left, operator, right):
                yield from (left, right)
                yield from (_with(node, "op", each) for each in _others(operator))
                if not isinstance(operator, ast.Add | ast.Mult):
                    yield ast.BinOp(right, operator, left)
            case ast.Compare(_, [comparison]):
                yield from (_with(node, "ops", [each]) for each in _others(comparison))
            case ast.Call(function, arguments, keywords):
                yield from filter(self._is_computed, arguments[:1])
                for each in _swaps(arguments):
                    if list(map(self._is_computed, each)) == list(
                        map(self._is_computed, arguments)
                    ):
                        yield _with(node, "args", each)
                for dropped in keywords:
                    yield _with(node, "keywords", [e for e in keywords if e is not dropped])
                if isinstance(function, ast.Attribute):
                    yield from filter(self._is_computed, [function.value])
                    for name in _alike(function.attr):
                        yield _with(node, "func", _with(function, "attr", name))

    def _is_computed(self, node: ast.AST) -> bool:
        return not _names_in(node).isdisjoint(self.variables)

    def _numbers(self, number: float) -> set[float]:
        if isinstance(number, int):
            parts = (number // each for each in (2, 4) if not number % each)
            return {number + 1, number - 1, -number, 2 * number, *parts, -1, 0, 1}
        nearest = sorted(
            self.hints.constants, key=lambda e: abs(e - number) / (abs(e) + abs(number) or 1)
        )
        others = -number, 1 - number, 2 * number, number / 2, 10 * number, number / 10
        return {float(f"{each:.7g}") for each in (*others, *nearest[:_MOST_CONSTANTS])}


def _number(node: ast.AST) -> float | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (inner := _number(node.operand)) is None else -inner
    value: Any = node.value if isinstance(node, ast.Constant) else None
    return value if type(value) in (int, float) and abs(value) < 1e300 else None


def _with(node: ast.AST, field: str, value: object) -> Any:
    setattr(changed := copy.copy(node), field, value)
    return changed


def _swaps(items: Sequence[Any]) -> Iterator[list[Any]]:
    for a, b in itertools.combinations(range(min(len(items), _MOST_SWAPPED)), 2):
        yield [items[{a: b, b: a}.get(position, position)] for position in range(len(items))]


def _others(operator: ast.AST) -> list[Any]:
    return [each() for group in _OPERATORS if type(operator) in group for each in group]


def _alike(name: str) -> list[str]:
    return [name.replace(own, e) for group in _ALIKE for own in group if own in name for e in group]


def _einsums(text: str) -> Iterator[str]:
    """Yields it with two letters of one term swapped."""
    for term in re.finditer("[a-zA-Z]+", text):
        yield from (text[: term.start()] + "".join(e) + text[term.end() :] for e in _swaps(term[0]))
