"""The arguments and options that several commands take."""

import enum
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.cases.settings_file import load_settings
from xla_golden.engine.suite import Request
from xla_golden.verdict import runs


class HloMode(enum.StrEnum):
    strict = enum.auto()
    warn = enum.auto()
    off = enum.auto()


Cases = Annotated[
    list[str] | None,
    typer.Argument(help="Ids, prefixes or globs. By default, every case.", show_default=False),
]
Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", help="Only cases with one of these tags; !TAG leaves one out."),
]
Platforms = Annotated[
    list[str] | None, typer.Option("--platform", help="Repeatable. By default, as in the settings.")
]
Configs = Annotated[
    list[str] | None, typer.Option("--config", help="Named compiler settings. Repeatable.")
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, help="Workers at once. By default, one a core.")
]
Timeout = Annotated[
    float | None, typer.Option("--timeout", min=0.01, help="Seconds for each stage of a case.")
]
Shard = Annotated[
    str | None,
    typer.Option("--shard", metavar="I/N", help="Only the I-th of N parts of the cases."),
]
Json = Annotated[Path | None, typer.Option("--json", help="Write JSON to this file.")]
Junit = Annotated[Path | None, typer.Option("--junit", help="Write JUnit XML to this file.")]
Html = Annotated[Path | None, typer.Option("--html", help="Write an HTML page to this file.")]
Markdown = Annotated[Path | None, typer.Option("--markdown", help="Write Markdown to this file.")]
Output = Annotated[
    Path | None, typer.Option("--output", help="Write to this file, not the terminal.")
]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="List every case, and not only those with news.")
]
Traceback = Annotated[
    bool, typer.Option("--traceback", help="Show the traceback of a case that raises.")
]


def settings_with(**overrides: Any) -> Settings:
    """The project's settings, with the options that were given in their place."""
    given = {name: value for name, value in overrides.items() if value is not None}
    return replace(load_settings(Path.cwd()), **given)


def selection_of(cases: list[str] | None, tags: list[str] | None) -> Selection:
    return Selection(tuple(cases or ()), tuple(tags or ()))


def request_of(
    cases: list[str] | None,
    tags: list[str] | None,
    platforms: list[str] | None,
    configs: list[str] | None,
    jobs: int | None = None,
    shard: str | None = None,
) -> Request:
    part = None if shard is None else runs.Shard.parse(shard)
    return Request(
        selection_of(cases, tags), tuple(platforms or ()), tuple(configs or ()), jobs, part
    )
