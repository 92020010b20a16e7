"""`capture`: saves a command in the settings, and records what it compiles."""

import codecs
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tomlkit
import typer

from xla_golden.capturing.spool import LeftOut
from xla_golden.cases.captures import Capture
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import NAME, Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.init import cli as init
from xla_golden.engine import captures, listing, setups, suite
from xla_golden.errors import UsageError
from xla_golden.reports import formats, terminal, text

_SECRET_WORDS = r"(token|secret|passw(or)?d|pass|credentials?|auth|(api|access|private)[-_]?key)"
#: The name of an option or a variable that holds a secret, as `--hf-token` and `DB_PASSWORD` do.
_SECRET_NAME = re.compile(rf"(?i)(^|[-_.]){_SECRET_WORDS}$|^(--|\w+_)key$")
#: A password in an address, and the starts that well-known services give their tokens.
_SECRET_VALUE = re.compile(r"://[^/\s]*:[^/\s$]+@|\b(hf_|gh[pousr]_|sk-|xox[bp]-|AKIA)[\w-]{16}")
_ABSOLUTE_PATH = re.compile(r"""(?:^|(?<=[\s=,'"(]))/(?!(?:dev|usr|bin)/)[\w.][^\s,'")]*""")
_SHORTEST_SECRET = 8


def command(
    name: Annotated[str, typer.Argument(help="Starts the ids of the cases.")],
    words: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: -- pytest tests")
    ],
    keep_data: Annotated[
        bool, typer.Option("--keep-data", help="Store the real inputs, weights and constants.")
    ] = False,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    verbose: options.Verbose = False,
    json_file: options.Json = None,
    traceback: options.Traceback = False,
) -> None:
    """Run a command, and record what it compiles. `check` and `record` will run it again."""
    files = output.ReportFiles(json=json_file)
    if not re.fullmatch(NAME, name):
        raise UsageError(f"A capture cannot be called '{name}'. Use letters, digits, - and _.")
    settings = options.settings_with(timeout=timeout)
    capture = replace(
        settings.captures.get(name) or Capture(name, ()),
        command=to_commit(words, settings.root),
        folder=os.path.relpath(Path.cwd(), settings.root),
        keep_data=keep_data,
    )
    settings = replace(settings, captures={**settings.captures, name: capture})
    listing.require_own_ids(settings, capture)
    request = suite.Request(Selection((f"{name}/",)), jobs=jobs)
    if not any(platform.traces for platform, _ in setups.pairs(settings, (), ())):
        request = replace(request, platforms=("cpu", *settings.platforms))
    with suite.runner_for(settings, request) as runner:
        runner.pool()  # so that the reference is imported while the command runs
        found = runner.captured(capture, shown=True)
        output.show("\n".join(_summary(capture, found)))
        if not any(each.captured for each in found.listings):
            raise UsageError(_why_nothing(found))
        _save(settings, capture)
        run = output.run_cases(runner, request, record=True)
    output.show(terminal.render(run.results, traceback, verbose))
    changes = text.file_summary(run.results)
    output.show(changes if verbose else changes.splitlines()[-1])
    files.write(formats.of_run(run))
    output.finish_own(run)


def to_commit(words: Sequence[str], root: Path) -> tuple[str, ...]:
    """Returns the command for the settings, with no secret and no path of this machine."""
    search = os.pathsep.join([captures.OWN_PROGRAMS, os.environ.get("PATH", "")])
    first = Path(words[0])
    found = shutil.which(first.name, path=search)
    is_plain = found and first.absolute() == Path(found)
    kept = [first.name if is_plain else words[0], *words[1:]]
    here = os.path.relpath(root)
    kept = [re.sub(rf"(?<![^\s='\"]){re.escape(str(root))}(?![^/\s'\"])", here, e) for e in kept]
    for variable, value in sorted(os.environ.items()):
        if _SECRET_NAME.search(variable) and len(value) >= _SHORTEST_SECRET:
            kept = [word.replace(value, f"${{{variable}}}") for word in kept]
    remedy = (
        "Put it in an environment variable, and write '${NAME}', in those quotes, in its place."
    )
    pieces = [piece for word in kept for piece in re.split(r"[\s=]+", word)]
    pairs = re.findall(r"(?:^|\s)(?:(-[\w.-]+)[\s=]|([\w.-]+)=)(?=(\S+))", " ".join(kept))
    named = [a or b for a, b, value in pairs if _SECRET_NAME.search(a or b) and _is_literal(value)]
    if named or any(map(_SECRET_VALUE.search, [*kept, *pieces])):
        what = f"the value of {named[0]}" if named else "one of its words"
        raise UsageError(
            f"The command would be committed, and {what} looks like a secret. {remedy}"
        )
    if path := next(filter(None, map(_ABSOLUTE_PATH.search, kept)), None):
        raise UsageError(
            f"The command would be committed, and {path[0]} is outside the project. {remedy}"
        )
    return tuple(kept)


def _is_literal(value: str) -> bool:
    return not value.lstrip("\"'").startswith(("$", "-"))


def _summary(capture: Capture, found: captures.Found) -> Iterator[str]:
    kept = sum(bool(each.captured) for each in found.listings)
    total = kept + sum(map(len, found.left_out.values()))
    yield f"The command ran {text.counted(total, 'program')}. Kept {kept}."
    for reason, programs in found.left_out.items():
        yield f"Left out {len(programs)}: {reason.value.format(min_ops=capture.min_ops)}."
        for each in programs if reason is LeftOut.UNUSABLE else ():
            yield f"  {capture.name}/{each.stem}: {each.problem}"


def _why_nothing(found: captures.Found) -> str:
    if found.failure:
        return f"Nothing was captured or saved, since {found.failure}."
    if found.left_out:
        return (
            "Nothing was captured or saved: every program was left out. Its settings go in "
            "[tool.xla-golden.captures.NAME], beside a command."
        )
    return (
        "Nothing was captured or saved: the command ran nothing with jax.jit or jit_compile=True. "
        "Python must not be started with -E, -I or -S, or without its environment variables."
    )


def _save(settings: Settings, capture: Capture) -> None:
    """Changes only what differs. The file keeps its comments and its layout."""
    init.set_up(settings)
    path = settings.root / "pyproject.toml"
    with output.writing(path):
        before = path.read_bytes()
        table = document = tomlkit.parse(before.decode("utf-8-sig"))
        for key in ("tool", "xla-golden", "captures", capture.name):
            if key not in table:
                table[key] = tomlkit.table(is_super_table=key == "captures")
            table = table[key]
        wanted = {"command": list(capture.command), "folder": capture.folder}
        usual = {"folder": ".", "keep-data": False}
        for key, value in (wanted | {"keep-data": capture.keep_data}).items():
            if table.get(key, usual.get(key)) != value:
                table[key] = value
        after = tomlkit.dumps(document).encode()
        after = re.sub(rb"\r?\n", b"\r\n", after) if b"\r\n" in before else after
        if before.removeprefix(codecs.BOM_UTF8) != after:
            path.write_bytes(after)
