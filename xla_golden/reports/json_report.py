"""Results and benchmarks as JSON, and back; docs/results.md has the schema."""

import contextlib
import dataclasses
import functools
import itertools
import json
import math
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from xla_golden.commands.bench.measurements import Bench
from xla_golden.engine.shards import Run, Split
from xla_golden.errors import UsageError
from xla_golden.verdict.result import Result

SCHEMA = 1


def render(results: Sequence[Result], split: Split | None = None) -> str:
    rows = [{**asdict(result), "seconds": round(result.seconds, 3)} for result in results]
    shard = {"shard": asdict(split)} if split else {}
    return json.dumps({"schema": SCHEMA, **shard, "results": rows}, indent=2) + "\n"


def parse(content: str | bytes, source: str) -> Run:
    """The inverse of `render`. Fields that this version does not know are left out."""
    try:
        stored = _document(content)
        split = _read(Split | None, stored.get("shard"), "shard")
        if split and not 1 <= split.index <= split.count:
            raise ValueError(f"there is no shard {split.index}/{split.count}")
        return Run(_read(tuple[Result, ...], stored["results"], "results"), split)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{source} is not a result file: {error}. Give one that `check --json` wrote."
        ) from error


def render_bench(bench: Bench) -> str:
    return json.dumps({"schema": SCHEMA, **asdict(bench)}, indent=2) + "\n"


def is_bench(content: bytes) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return "threads" in _document(content)
    return False


def parse_bench(content: bytes, source: str) -> Bench:
    try:
        bench: Bench = _read(Bench, _document(content), "the file")
        if bench.threads < 1 or not bench.results:
            raise ValueError("it has no threads or no cases")
        for each in bench.results:
            for timing in (t for t in each.timings if t.rounds):
                times = itertools.chain(timing.rounds, *each.yardsticks)
                paired = {*map(len, each.yardsticks)} == {len(timing.rounds)} and timing.steady
                if not paired or not all(0 < time < math.inf for time in times):
                    raise ValueError(f"the rounds of {each.case} on {timing.label} are damaged")
        return bench
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{source} is not a benchmark's file: {error}. Give one that `bench --json` wrote."
        ) from error


def _document(content: str | bytes) -> dict[str, Any]:
    stored = json.loads(content)
    if not isinstance(stored, dict) or not {"schema", "results"} <= stored.keys():
        raise ValueError("it has no 'schema' and 'results'")
    if stored["schema"] != SCHEMA:
        raise ValueError(f"its schema is {stored['schema']!r:.20}, and only {SCHEMA} is known")
    return stored


def _read(kind: Any, value: Any, place: str) -> Any:
    """`value` as the annotation `kind`, so that a new field of a result needs no code here."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _read_union(parts, value, place)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _read_fields(kind, _checked(value, dict, place), place)
    if origin is tuple:
        items = _checked(value, list, place)
        kinds = [parts[0]] * len(items) if parts[-1] is ... else parts
        if len(kinds) != len(items):
            raise ValueError(f"{place} must have {len(kinds)} items")
        return tuple(_read(kinds[i], item, f"{place}[{i}]") for i, item in enumerate(items))
    if origin in (Mapping, dict):
        pairs = _checked(value, dict, place).items()
        return {key: _read(parts[1], item, f"{place}.{key}") for key, item in pairs}
    if origin is typing.Literal and value not in parts:
        raise ValueError(f"{place} is {value!r:.40}, not one of {', '.join(parts)}")
    if kind in (str, int, float, bool, types.NoneType):
        return _checked(value, int | float if kind is float else kind, place)
    return value


def _read_union(kinds: Sequence[Any], value: Any, place: str) -> Any:
    errors = []
    for kind in kinds:
        try:
            return _read(kind, value, place)
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _read_fields(kind: Any, stored: dict[str, Any], place: str) -> Any:
    hints = _hints(kind)
    given = {
        name: _read(hints[name], stored[name], f"{place}.{name}")
        for name in hints
        if name in stored
    }
    try:
        return kind(**given)
    except TypeError:
        raise ValueError(f"{place} lacks a field") from None


_hints = functools.cache(typing.get_type_hints)


def _checked(value: Any, kind: Any, place: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{place} cannot be {value!r:.40}")
    return value
