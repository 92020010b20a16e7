"""Holds a case's HLO against the rules in its `expect=`."""

import ast
import functools
import inspect
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence

from xla_golden import hlo
from xla_golden.cases import importing
from xla_golden.cases.expectations import Count, NamedRule, Rule
from xla_golden.engine.task import Task
from xla_golden.errors import CaseError
from xla_golden.hlo import counting
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.observations import Compared, NotCompared, Observation
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_NAMED = 5
_REMEDY = "Mend the program or the compiler, or change the case's expect=. Recording does not help."


def compare(
    task: Task, lowered: str, optimized: Callable[[], hlo.Review | None]
) -> Iterator[Observation]:
    """Checks every rule that applies here. `lowered` is the program in review form."""
    owed = task.owed
    if Check.HLO_EXPECTATION not in owed.checks:
        return
    wanted = owed.declarations.expectations(
        owed.platform, owed.config, task.setup.target.name is not None
    )
    snapshots = {"lowered": hlo.Snapshot(lowered)}
    if any(each.stage == "optimized" for each in wanted):
        if (form := optimized()) is None:
            yield NotCompared(Check.HLO_EXPECTATION, "the platform gave no optimized HLO")
            return
        snapshots["optimized"] = hlo.Snapshot(form.text, origins=form.origins)
    enter_stage(Stage.CHECKING_EXPECTATIONS)
    module = functools.cache(lambda stage: hlo.parse(snapshots[stage].body))
    found = []
    for count in (each for each in wanted if isinstance(each, Count)):
        matches = counting.matching(module(count.stage), count.opcode, count.dtype)
        if not count.allows(len(matches)):
            found.append(_broken(count, f"has {_listed(matches, snapshots[count.stage])}"))
    named = [each for each in wanted if isinstance(each, NamedRule)]
    try:
        rules = _rules(task, named) if named else []
    except (ImportError, FileNotFoundError) as error:
        cause = "is not here" if isinstance(error, OSError) else f"cannot be imported: {error}"
        reason = f"{', '.join(map(str, named))} cannot be called: the case's file {cause}"
        remedy = "Limit the rule with platforms=, or write it as an xg.Count."
        unchecked = Fact(Kind.HLO_EXPECTATION, reason, remedy=remedy)
        yield NotCompared(Check.HLO_EXPECTATION, reason, (*found, unchecked))
        return
    for rule in rules:  # each gets a module of its own, which it may change
        found += _called(task, rule, hlo.parse(snapshots[rule.stage].body))
    yield Compared(Check.HLO_EXPECTATION, tuple(found))


def _broken(rule: Count | NamedRule, state: str, detail: str = "") -> Fact:
    message = f"{rule} does not hold: the {rule.stage} HLO {state}"
    return Fact(Kind.HLO_EXPECTATION, message, remedy=_REMEDY, detail=detail)


def _listed(matches: Sequence[hlo.Instruction], snapshot: hlo.Snapshot) -> str:
    """Their number, and the first few with the layers that they came from."""
    origins = {key.rpartition(":")[2]: origin for key, origin in snapshot.origins.items()}
    lines = [
        # The review form writes some constants in place, with no name.
        ("  " if each.name.startswith("<") else f"  %{each.name} = ")
        + f"{each.shape} {each.opcode}"
        + (f"  // {origins[each.name]}" if each.name in origins else "")
        for each in matches[:_NAMED]
    ]
    more = [f"  and {len(matches) - _NAMED} more"] if len(matches) > _NAMED else []
    return "\n".join([str(len(matches) or "none"), *lines, *more])


def _rules(task: Task, named: Sequence[NamedRule]) -> list[Rule]:
    """Finds the functions in the case's file."""
    file = f"{task.listing.id.rpartition('/')[0]}.py"
    try:
        case = importing.cases_in(task.settings, file).get(task.listing.id)
    except (ImportError, FileNotFoundError):
        raise
    except Exception as error:
        cause = importing.describe(error, task.settings.root)
        raise CaseError(f"{file} cannot be imported: {cause}") from error
    rules = [rule for rule in (case.rules if case else ()) if rule.named() in named]
    if gone := set(named) - {rule.named() for rule in rules}:
        raise CaseError(f"{file} no longer has {min(map(str, gone))}. {task.run_record}")
    return rules


def _called(task: Task, rule: Rule, module: hlo.Module) -> Iterator[Fact]:
    name = rule.named()
    try:
        answer = rule.function(module)
    except AssertionError as error:
        cause = importing.describe(error, task.settings.root)
        yield _broken(name, f"gives {cause}", "".join(traceback.format_exception(error)))
        return
    except BaseException as error:  # in a worker, which Ctrl-C never reaches
        raise CaseError(f"{name} raised {importing.describe(error, task.settings.root)}") from error
    if answer is None and _asserts(rule.function):
        return
    # A list of offenders is true, and a forgotten `return` gives None. Neither may pass.
    if type(answer).__name__ not in ("bool", "bool_"):
        raise CaseError(f"{name} returned {answer!r:.80}. Return True or False, or use assert.")
    if not answer:
        yield _broken(name, "makes it return False")


def _asserts(function: Callable[..., object]) -> bool:
    """Whether the function itself has an `assert` that Python runs, or names `AssertionError`."""
    if isinstance(function, functools.partial):
        function = function.func
    try:
        source = textwrap.dedent(inspect.getsource(function))
        nodes = list(ast.walk(ast.parse(source)))
    except (OSError, TypeError, SyntaxError):  # it has no source, or is a lambda within a line
        return False
    return any(
        (__debug__ and isinstance(node, ast.Assert)) or getattr(node, "id", "") == "AssertionError"
        for node in nodes
    )
