"""Lists the modules under a path, and names the case that each would become."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from xla_golden.cases.paths import files_under
from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files.reading import modules_in

#: How `--xla_dump_to` starts the name of each file or folder.
_DUMPED = re.compile(r"(?:\d+\.)?(?:[\w-]+\.)?module_\d{4,}\.")
#: The dumped files that hold a whole program: its name, then its stage or a snapshot's number.
_PROGRAM = re.compile(
    r"(.*?)\.(?:[^.]*?(before|after)_optimizations\.(?:txt|hlo\.pb)|snapshot\.(-?\d+)\.pb)"
)
#: What TensorFlow puts around a function's name, and CUDA's compute capability after it.
_DECORATION = re.compile(r"^a?_+inference_|(_\d+)?_*(_XlaMustCompile.*|\.\d+.*|\.sm_\d+)$")
BY_PRODUCT = "a by-product of the dump, not a program before or after optimization"


@dataclass(frozen=True)
class Source:
    file: Path
    #: What to call its case.
    name: str
    #: Its number, if the file has several modules.
    module: int | None = None


@dataclass(frozen=True)
class Left:
    """A file, or one of its modules, that makes no case."""

    file: Path
    reason: str
    module: int | None = None


def is_dumped(path: Path) -> bool:
    return bool(_DUMPED.match(path.name))


def under(path: Path) -> Iterator[Source | Left]:
    """A file that is named by itself is always tried, even if it is a dump's by-product."""
    if not path.is_dir():
        yield from _modules(path, _dumped_name(path) or path.name.partition(".")[0])
        return
    dumped = []
    for file in sorted(files_under(path)):
        if is_dumped(file) or is_dumped(file.parent):
            dumped.append(file)
        elif not file.is_file():
            yield Left(file, "it is not an ordinary file")
        else:
            folders = file.relative_to(path).parent.parts
            yield from _modules(file, "_".join([*folders, file.name.partition(".")[0]]))
    yield from _in_dump(dumped)


def _modules(file: Path, name: str) -> Iterator[Source | Left]:
    try:
        count = len(modules_in(file))
    except CaseError as error:
        yield Left(file, str(error))
        return
    if count == 1:
        yield Source(file, name)
    else:
        yield from (Source(file, f"{name}_{number}", number) for number in range(count))


def _in_dump(files: Sequence[Path]) -> Iterator[Source | Left]:
    """Of each program, takes the proto, which has all its constants, and the last snapshot."""
    forms: defaultdict[object, list[tuple[tuple[int, bool], Path]]] = defaultdict(list)
    for file in files:
        if found := _PROGRAM.fullmatch(file.name):
            rank = int(found[3] or 0), file.suffix == ".pb"
            forms[file.parent, found[1], found[2]].append((rank, file))
        else:
            yield Left(file, BY_PRODUCT)
    for ranked in forms.values():
        *others, best = (file for _, file in sorted(ranked))
        yield Source(best, _dumped_name(best))
        yield from (Left(file, "the dump has a proto or a later snapshot of it") for file in others)


def _dumped_name(file: Path) -> str:
    """Such as `train_step_before`; empty for a file that is no dumped program."""
    if not (is_dumped(file) and (found := _PROGRAM.fullmatch(file.name))):
        return ""
    return f"{_DECORATION.sub('', _DUMPED.sub('', found[1], 1))}_{found[2] or 'snapshot'}"
