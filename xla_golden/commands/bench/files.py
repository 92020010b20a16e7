"""A benchmark in each report format, and back from JSON."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import asdict

from xla_golden.commands.bench import page, report
from xla_golden.commands.bench.measurements import Bench
from xla_golden.reports import json_report

FORMATS: dict[str, Callable[[Bench], str]] = {
    "text": lambda bench: report.render(bench) + "\n",
    "json": lambda bench: json_report.document(asdict(bench)),
    "markdown": report.render_markdown,
    "html": page.render,
}


def is_bench(content: bytes) -> bool:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return "threads" in json.loads(content)
    return False


def parse(content: bytes, source: str) -> Bench:
    return json_report.read(content, Bench, f"{source} is not a benchmark's file", "bench")
