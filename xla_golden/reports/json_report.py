"""Results as JSON, and back; docs/reference/results.md has the schema."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import msgspec

from xla_golden.errors import UsageError
from xla_golden.verdict.evidence import ErrorPicture, Evidence, HloChange
from xla_golden.verdict.runs import Run

SCHEMA = 1
T = TypeVar("T")


def dumps(fields: Mapping[str, Any]) -> str:
    return json.dumps({"schema": SCHEMA, **fields}, indent=2) + "\n"


def fields_of(run: Run) -> dict[str, Any]:
    rows = [{**asdict(result), "seconds": round(result.seconds, 3)} for result in run.results]
    shard = {"shard": asdict(run.shard)} if run.shard else {}
    return {**shard, "required": asdict(run.required), "results": rows}


def render(run: Run) -> str:
    return dumps(fields_of(run))


def parse(content: str | bytes, source: str) -> Run:
    """The inverse of `render`. Fields that this version does not know are left out."""
    return read(content, Run, f"{source} is not a result file", "check")


def read(content: str | bytes, kind: type[T], complaint: str, command: str) -> T:
    """Reads the file that `command --json` wrote as a `kind`."""
    try:
        stored = json.loads(content)
        if not isinstance(stored, dict) or not {"schema", "results"} <= stored.keys():
            raise ValueError("it has no 'schema' and 'results'")
        if stored["schema"] != SCHEMA:
            raise ValueError(f"its schema is {stored['schema']!r:.20}, and only {SCHEMA} is known")
        return msgspec.convert(stored, kind, dec_hook=_evidence)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{complaint}: {error}. Give one that `{command} --json` wrote."
        ) from error


def _evidence(_: type, fields: Any) -> Evidence:
    is_hlo = isinstance(fields, dict) and "file" in fields
    return msgspec.convert(fields, HloChange) if is_hlo else msgspec.convert(fields, ErrorPicture)
