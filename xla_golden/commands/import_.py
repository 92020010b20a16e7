"""`import`: cases from HLO files, folders of them and XLA's dumps."""

import contextlib
import functools
import hashlib
import json
import keyword
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from filecmp import cmp
from pathlib import Path
from typing import Annotated

import typer

from xla_golden import frontends
from xla_golden.backends import registry
from xla_golden.cases.captures import MIN_OPS
from xla_golden.cases.paths import files_under
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.init import cli
from xla_golden.engine import tracing
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import Progress, in_parallel
from xla_golden.errors import CaseError, UsageError, WorkLimitError, suggestion
from xla_golden.frontends.base import CPU
from xla_golden.frontends.hlo_files import HloFile
from xla_golden.frontends.hlo_files.reading import from_hlo, modules_in
from xla_golden.numerics.generate import digest
from xla_golden.protos import one_device, proto
from xla_golden.reference import measure
from xla_golden.reference.interpreter import Interpreter
from xla_golden.reports.text import counted
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

#: How `--xla_dump_to` starts the name of each file or folder.
_DUMPED = re.compile(r"(?:\d+\.)?(?:[\w-]+\.)?module_\d{4,}\.")
#: The dumped files that hold a whole program: its name, then its stage or a snapshot's number.
_PROGRAM = re.compile(
    r"(.*?)\.(?:[^.]*?(before|after)_optimizations\.(?:txt|hlo\.pb)|snapshot\.(-?\d+)\.pb)"
)
#: What TensorFlow puts around a function's name, and CUDA's compute capability after it.
_DECORATION = re.compile(r"^a?_+inference_|(_\d+)?_*(_XlaMustCompile.*|\.\d+.*|\.sm_\d+)$")
BY_PRODUCT = "a by-product of the dump, not a program before or after optimization"
_SMALL = "has fewer than {} ops (the option is --min-ops)"
_UNFINISHED = "# This import was interrupted. Run it again to add the rest.\n"
_IMPORTED = re.compile(r'^def (\w+)\(\):\n    return xg.from_hlo\("(.*?)"(?:, module=(\d+))?', re.M)
#: For a module's loops: roughly nanoseconds of the interpreter. A record runs it dozens of times.
_WORK_LIMIT = 20 * 10**9
#: The same for every module, so that equal programs get equal inputs.
_CASE_ID = "import"
_LONGEST_NAME = 80
_CASE = """

@xg.case{options}
def {name}():
    return xg.from_hlo({arguments})
"""


@dataclass(frozen=True)
class Source:
    file: Path
    #: What to call its case.
    name: str
    #: Its number, if the file has several modules.
    module: int | None = None
    #: Whether it was found in a dump, and not named by the user.
    is_dumped: bool = False


@dataclass(frozen=True)
class Filter:
    """Which of a dump's programs are worth a case."""

    min_ops: int
    jax_functions: bool


@dataclass(frozen=True)
class Rejected:
    """A file, or one of its modules, that makes no case."""

    file: Path
    reason: str
    module: int | None = None
    #: Whether a dump has so many like it that they are only counted. The reason has no subject.
    is_counted: bool = False


def is_dumped(path: Path) -> bool:
    return bool(_DUMPED.match(path.name))


def _modules_under(path: Path) -> Iterator[Source | Rejected]:
    """A file that is named by itself is always tried, even if it is a dump's by-product."""
    if not path.is_dir():
        yield from _modules(path, _dumped_name(path) or path.name.partition(".")[0])
        return
    dumped = []
    for file in sorted(files_under(path)):
        if is_dumped(file) or is_dumped(file.parent):
            dumped.append(file)
        elif not file.is_file():
            yield Rejected(file, "it is not an ordinary file")
        else:
            folders = file.relative_to(path).parent.parts
            yield from _modules(file, "_".join([*folders, file.name.partition(".")[0]]))
    yield from _in_dump(dumped)


def _modules(file: Path, name: str) -> Iterator[Source | Rejected]:
    try:
        count = len(modules_in(file))
    except CaseError as error:
        yield Rejected(file, str(error))
        return
    if count == 1:
        yield Source(file, name)
    else:
        yield from (Source(file, f"{name}_{number}", number) for number in range(count))


def _in_dump(files: Sequence[Path]) -> Iterator[Source | Rejected]:
    """Of each program, takes the proto, which has all its constants, and the last snapshot."""
    forms: defaultdict[object, list[tuple[tuple[int, bool], Path]]] = defaultdict(list)
    for file in files:
        if found := _PROGRAM.fullmatch(file.name):
            rank = int(found[3] or 0), file.suffix == ".pb"
            forms[file.parent, found[1], found[2]].append((rank, file))
        else:
            yield Rejected(file, f"is {BY_PRODUCT}", is_counted=True)
    for ranked in forms.values():
        *others, best = (file for _, file in sorted(ranked))
        yield Source(best, _dumped_name(best), is_dumped=True)
        yield from (
            Rejected(file, "the dump has a proto or a later snapshot of it") for file in others
        )


def _dumped_name(file: Path) -> str:
    """Such as `train_step_before`; empty for a file that is no dumped program."""
    if not (is_dumped(file) and (found := _PROGRAM.fullmatch(file.name))):
        return ""
    return f"{_DECORATION.sub('', _DUMPED.sub('', found[1], 1))}_{found[2] or 'snapshot'}"


@dataclass(frozen=True)
class Usable:
    #: Equal for modules that would make the same case.
    identity: str
    #: Whether it would be compiled without XLA's passes.
    optimized: bool
    has_fusions: bool
    #: Whether its shardings are over several devices, which platform `cpu` does not take.
    sharded: bool


def interpret(source: Source, wanted: Filter) -> Iterator[Usable | Rejected | str]:
    """Runs the module in the interpreter. Yields a string if there is a reason to leave it."""
    try:
        built = from_hlo(source.file, module=source.module)
        if source.is_dumped and (reason := _why_not_wanted(built, wanted)):
            yield Rejected(source.file, reason, is_counted=True)
            return
        program = frontends.trace(built, _CASE_ID, CPU)
        enter_stage(Stage.LOWERING)
        lowered = program.lower()
        text = tracing.lowered_snapshot(program, lowered).body
        measure.start_interpreting(lowered)
        Interpreter().compile(lowered).measure(program.data.arrays, limit=_WORK_LIMIT)
    except WorkLimitError:
        yield "a loop does not end soon on generated inputs. Write a case that gives it inputs."
    except CaseError as error:
        yield str(error)
    else:
        content = "".join([text, *map(digest, program.data.arrays.values())])
        identity = hashlib.sha256(content.encode()).hexdigest()
        module = proto.load(lowered.module)
        fused = any(each.opcode == "fusion" for each in proto.instructions(module))
        yield Usable(
            identity, module.HasField("schedule"), fused, one_device.devices_of(module) > 1
        )


def _why_not_wanted(program: Program, wanted: Filter) -> str:
    from xla_golden.frontends.hlo_files import formats  # it imports TensorFlow

    assert isinstance(program.fn, HloFile)
    if not isinstance(loaded := formats.load(program.fn), formats.Hlo):
        return ""
    if not wanted.jax_functions and _is_jaxs_own(loaded.module):
        return "is one of JAX's own functions (--jax-functions keeps them)"
    return _SMALL.format(wanted.min_ops) * (proto.count_ops(loaded.module) < wanted.min_ops)


def _is_jaxs_own(module: proto.Module) -> bool:
    """JAX leaves its own frames out. So all ops of such a function have the line that called it,
    or that of an earlier call, and no frame has the function's name.
    """
    named = (
        each.rpartition(".")[2].strip("<>_") for each in module.stack_frame_index.function_names
    )
    places = {each.metadata.stack_frame_id for each in proto.instructions(module)} - {0}
    own = module.name.removeprefix("jit_").strip("_")
    return bool(module.name.startswith("jit_") and 0 < len(places) <= 2 and own not in named)


def compile_for_cpu(source: Source, optimized: bool | None) -> Iterator[str]:
    """Yields why the CPU cannot compile the module, if it cannot."""
    backend = registry.start(registry.CPU)
    built = from_hlo(source.file, module=source.module, optimized=optimized)
    program = frontends.trace(built, _CASE_ID, CPU)
    enter_stage(Stage.COMPILING_AND_RUNNING)
    try:
        backend.compile(program.lower(), None).run(program.data.arrays)
    except CaseError as error:
        yield str(error)


@dataclass(frozen=True)
class Accepted:
    source: Source
    #: The argument that it was found under.
    path: Path
    identity: str
    #: What its case must say for `optimized=`, if anything, and what happened without that.
    optimized: bool | None = None
    failure: str = ""
    #: Whether it has shardings that its case drops.
    unsharded: bool = False


def examine(
    settings: Settings, paths: Sequence[Path], wanted: Filter, jobs: int | None, progress: Progress
) -> tuple[list[Accepted], list[Rejected], bool]:
    """Only the interpreter decides. A module that XLA compiles wrongly is a case worth having.

    Also says whether it came to the end. After Ctrl-C it returns what it had finished.
    """
    for path in paths:
        if not path.exists():
            raise UsageError(f"There is nothing at {path}. Check the path.")
    listed = [(path, each) for path in paths for each in _modules_under(path.absolute())]
    left = [each for _, each in listed if isinstance(each, Rejected)]
    found = [(path, each) for path, each in listed if isinstance(each, Source)]
    if not found:
        return [], left, True
    outcomes: dict[int, Accepted | Rejected] = {}
    with contextlib.suppress(KeyboardInterrupt), Runner(settings) as runner:
        progress("Loading the interpreter (its first use builds it)", 0, 0)
        runner.require_interpreter()
        work = [functools.partial(_examine_module, runner, e, path, wanted) for path, e in found]
        in_parallel(runner, work, jobs, "Trying modules", progress, outcomes.__setitem__)
    taken: dict[str, Accepted] = {}
    for _, each in sorted(outcomes.items()):
        if isinstance(each, Rejected):
            left.append(each)
        elif (first := taken.setdefault(each.identity, each)) is not each:
            reason = f"the same program as {os.path.relpath(first.source.file)}"
            left.append(Rejected(each.source.file, reason, each.source.module))
    return list(taken.values()), left, len(outcomes) == len(found)


def _examine_module(
    runner: Runner, source: Source, path: Path, wanted: Filter
) -> Accepted | Rejected:
    """A half-optimized module may compile only with XLA's passes, or only without."""
    outcome = runner.run_in_reference(functools.partial(interpret, source, wanted))
    answer = outcome.death.message if outcome.death else outcome.events[0]
    if isinstance(answer, Rejected):
        return answer
    if isinstance(answer, str):
        return Rejected(source.file, answer, source.module)

    def failure(optimized: bool | None) -> str:
        done = runner.run_in_reference(functools.partial(compile_for_cpu, source, optimized))
        return done.death.message if done.death else "".join(done.events)

    if answer.sharded:
        return Accepted(source, path, answer.identity, unsharded=True)
    in_doubt = answer.optimized or answer.has_fusions
    if in_doubt and (cause := failure(None)):
        for optimized in (False,) if answer.optimized else (True, False):
            if not failure(optimized):
                return Accepted(source, path, answer.identity, optimized, cause)
    return Accepted(source, path, answer.identity)


def write(
    settings: Settings, taken: Sequence[Accepted], name: str | None, options: str, is_whole: bool
) -> dict[str, Accepted]:
    """Makes a case file for each path, or one called `name`. Returns the cases by id.

    `options` are the arguments of `@xg.case`, as Python. An unfinished file is extended.
    """
    groups = defaultdict(list)
    for each in taken:
        groups[_identifier(name or each.path.resolve().name.partition(".")[0])].append(each)
    cases, texts, copies, unfinished = {}, {}, {}, set()
    for stem, group in groups.items():
        text, places, there = "import xla_golden as xg\n", dict[Path, str](), []
        path = settings.models / f"{stem}.py"
        if path.is_file() and (earlier := path.read_text(errors="replace")).startswith(_UNFINISHED):
            unfinished.add(path)
            there = _IMPORTED.findall(text := earlier.removeprefix(_UNFINISHED))
        for function, each in _named(group, there, settings.models):
            cases[f"{stem}/{function}"] = each
            if any(function == name for name, *_ in there):
                continue
            file = each.source.file
            place = places.setdefault(file, f"{stem}_files/{function}{_suffix(file)}")
            copies[settings.models / place] = file
            text += _case(function, place, each, options)
        texts[path] = (text if is_whole else _UNFINISHED + text).encode()
    with output.writing(settings.models):
        existing = (path for path in texts.keys() - unfinished if path.exists())
        different = [path for path in existing if path.read_bytes() != texts[path]]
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
            if path in unfinished or not path.exists():
                path.write_bytes(content)
    return cases


def _case(function: str, place: str, each: Accepted, options: str) -> str:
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


def _named(
    group: Sequence[Accepted], there: Sequence[tuple[str, str, str]], models: Path
) -> Iterator[tuple[str, Accepted]]:
    """Names differ in more than case, for the file systems that ignore it.

    `there` has the name, the file and the module's number of each case that is written already.
    """
    used = {name.lower() for name, *_ in there}
    for each in group:
        number_given = "" if each.source.module is None else str(each.source.module)
        copies = ((n, models / place) for n, place, module in there if module == number_given)
        if same := [n for n, copy in copies if copy.is_file() and cmp(copy, each.source.file)]:
            yield same[0], each
            continue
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


def command(
    paths: Annotated[
        list[Path], typer.Argument(help="HLO or StableHLO files, folders of them, or XLA's dumps.")
    ],
    name: Annotated[
        str | None, typer.Option(help="Put all cases in one file of this name.")
    ] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Tag the cases.")] = None,
    config: Annotated[str | None, typer.Option(help="A config that the cases need.")] = None,
    min_ops: Annotated[
        int, typer.Option(min=0, help="Leave out a dump's programs that have fewer ops.")
    ] = MIN_OPS,
    jax_functions: Annotated[
        bool, typer.Option("--jax-functions", help="Keep a dump's functions of JAX's own.")
    ] = False,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also name each file of a dump that is left.")
    ] = False,
) -> None:
    """Make cases of HLO and StableHLO files, and of --xla_dump_to folders. Overwrites nothing."""
    settings = options.settings_with(timeout=timeout)
    if config and config not in (known := settings.all_configs):
        raise UsageError(f"There is no config '{config}'. {suggestion(config, known)}")
    with output.progress_bar() as progress:
        trying = functools.partial(examine, settings, paths, jobs=jobs, progress=progress)
        taken, left, is_whole = trying(Filter(min_ops, jax_functions))
        if is_whole and not taken and any(e.reason == _SMALL.format(min_ops) for e in left):
            taken, left, is_whole = trying(Filter(0, jax_functions))  # they are all that there is
    given = {"tags": tags, "config": config}
    code = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in given.items() if v)
    cases = write(settings, taken, name, code, is_whole)
    lines = []
    for case, each in cases.items():
        lines.append(f"took  {case}, from {_place(each.source.file, each.source.module)}")
        if each.unsharded:
            lines.append("      with sharded=False. Without that, it runs only on pjrt platforms.")
        if each.failure:
            lines.append(f"      with optimized={each.optimized}. Otherwise {each.failure}")
    lines += _rejection_lines(left, verbose)
    files = {each.source.file for each in taken}
    unused = {each.file for each in left} - files
    lines.append(
        f"Took {counted(len(cases), 'module')} from {counted(len(files), 'file')}, "
        f"and left {counted(len(unused), 'file')}."
    )
    output.show("\n".join(lines))
    if not is_whole:
        output.show("It was interrupted. Run it again to add the rest.")
        raise KeyboardInterrupt
    if not cases:
        raise UsageError("There is no module to make a case of.")
    cli.set_up(settings)
    output.show("Next, run: xla-golden record")


def _rejection_lines(left: Sequence[Rejected], verbose: bool) -> Iterator[str]:
    """A dump has hundreds of by-products and small programs, so those are counted by folder."""
    alike = defaultdict(list)
    for each in left:
        if each.is_counted and not verbose:
            alike[each.file.parents[is_dumped(each.file.parent)], each.reason].append(each)
        else:
            subject = "it " if each.is_counted else ""
            yield f"left  {_place(each.file, each.module)}: {subject}{each.reason}"
    for (folder, reason), files in alike.items():
        place = f"{counted(len(files), 'file')} in {os.path.relpath(folder)}"
        yield f"left  {place}: each {reason}. --verbose names them."


def _place(file: Path, module: int | None) -> str:
    return os.path.relpath(file) + ("" if module is None else f", module {module}")
