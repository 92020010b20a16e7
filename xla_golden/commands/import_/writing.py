"""Writes the case files, and copies their modules beside them. It never overwrites."""

import json
import keyword
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from filecmp import cmp
from pathlib import Path

from xla_golden.cases.settings import Settings
from xla_golden.commands.import_.run import Taken
from xla_golden.errors import UsageError

_LONGEST_NAME = 80
_CASE = """

@xg.case{options}
def {name}():
    return xg.from_hlo({arguments})
"""


def write(
    settings: Settings, taken: Sequence[Taken], name: str | None, options: str
) -> dict[str, Taken]:
    """Makes a case file for each path, or one called `name`. Returns the cases by id.

    `options` are the arguments of `@xg.case`, as Python.
    """
    groups = defaultdict(list)
    for each in taken:
        groups[_identifier(name or each.path.resolve().name.partition(".")[0])].append(each)
    cases, texts, copies = {}, {}, {}
    for stem, group in groups.items():
        text, places = "import xla_golden as xg\n", dict[Path, str]()
        for function, each in _named(group):
            file = each.source.file
            place = places.setdefault(file, f"{stem}_files/{function}{_suffix(file)}")
            copies[settings.models / place] = file
            cases[f"{stem}/{function}"] = each
            text += _case(function, place, each, options)
        texts[settings.models / f"{stem}.py"] = text.encode()
    try:
        different = [p for p, text in texts.items() if p.exists() and p.read_bytes() != text]
        different += [p for p, file in copies.items() if p.exists() and not cmp(p, file, False)]
        if different:
            raise UsageError(
                f"{different[0]} exists with other content, so nothing was written. To keep both, "
                "choose another name with --name. To replace an earlier import, first delete its "
                f"{' and '.join(f'{stem}.py and {stem}_files' for stem in groups)} in "
                f"{settings.models}. Its goldens stay, so `diff` will show what changed."
            )
        for path, file in copies.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, path)
        for path, content in texts.items():
            if not path.exists():
                path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return cases


def _case(function: str, place: str, each: Taken, options: str) -> str:
    arguments = [json.dumps(place)]
    if each.source.module is not None:
        arguments.append(f"module={each.source.module}")
    if each.optimized is not None:
        arguments.append(f"optimized={each.optimized}")
    if each.unsharded:
        arguments.append("sharded=False")
    return _CASE.format(
        options=options and f"({options})", name=function, arguments=", ".join(arguments)
    )


def _named(group: Sequence[Taken]) -> Iterator[tuple[str, Taken]]:
    """Names differ in more than case, for the file systems that ignore it."""
    used = set()
    for each in group:
        name = stem = _identifier(each.source.name)
        number = 1
        while name.lower() in used:
            name = f"{stem}_{(number := number + 1)}"
        used.add(name.lower())
        yield name, each


def _identifier(name: str) -> str:
    """A name for a function or a case file, which is then no helper's and no test's."""
    cleaned = re.sub(r"[^A-Za-z0-9]+", "_", name)[-_LONGEST_NAME:].strip("_")
    reserved = keyword.iskeyword(cleaned) or cleaned in ("xg", "conftest")
    return f"hlo_{cleaned}".rstrip("_") if reserved or not cleaned[:1].isalpha() else cleaned


def _suffix(file: Path) -> str:
    return file.suffix if re.fullmatch(r"\.(?!py$)[A-Za-z]\w*", file.suffix, re.ASCII) else ".txt"
