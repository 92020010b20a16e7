"""Results as JSON; docs/results.md has the schema."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from xla_golden.values.result import Result

SCHEMA = 1


def render(results: Sequence[Result]) -> str:
    rows = [{**asdict(result), "seconds": round(result.seconds, 3)} for result in results]
    return json.dumps({"schema": SCHEMA, "results": rows}, indent=2) + "\n"
