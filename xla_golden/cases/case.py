"""Cases, and the decorator that declares them."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

from xla_golden.cases.declarations import Capacity, Declarations, Known, Tolerance, Weak
from xla_golden.cases.expectations import Expectation, Rule, counts_and_rules
from xla_golden.cases.limits import Names
from xla_golden.cases.program import Program

Builder = TypeVar("Builder", bound=Callable[..., Program])
#: The name under which a module keeps the list of the cases that were made while it was imported.
#: A case is in it however the function is later wrapped, rebound or dropped.
CASES = "__xla_golden_cases__"


@dataclass(frozen=True)
class Case:
    """A builder with its arguments. `name` is the last part of the id."""

    name: str
    builder: Callable[..., Program]
    arguments: tuple[Any, ...]
    declarations: Declarations
    #: The file that was being imported when the case was made.
    made_in: Path
    #: Whether another decorator stands above `@xg.case`, and so may wrap the builder.
    decorated_above: bool = False
    #: Seconds for each stage, in place of the setting.
    timeout: float | None = None
    #: The functions in its `expect=`, of which the declarations hold only the names.
    rules: tuple[Rule, ...] = ()

    def build(self) -> Program:
        return self.builder(*self.arguments)


@dataclass(frozen=True)
class Listing:
    """What is known of a case without building it; safe to pass between processes."""

    id: str
    declarations: Declarations
    #: The case file, relative to the models folder; None for a case known only by its golden.
    file: str | None = None
    #: Why the case file did not load; `id` is then the file's own part of the ids.
    error: str = ""
    traceback: str = ""
    #: Whether it stands for a golden that no case claims. Its declarations are the golden's.
    unused: bool = False
    #: The name of the capture that it belongs to, if any.
    capture: str = ""
    #: The temporary file in which that capture's command has left the program.
    captured: Path | None = None
    #: Of a capture's unused golden: why its program may still exist, if it may.
    unreached: str = ""

    @property
    def can_be_built(self) -> bool:
        return bool(self.file or self.captured)


@overload
def case(builder: Builder, /) -> Builder: ...
@overload
def case(
    *,
    tags: Names = (),
    params: Iterable[Any] | None = None,
    known: Known | Iterable[Known] | Mapping[str, Known | Iterable[Known]] = (),
    tolerance: Tolerance | Iterable[Tolerance] | Mapping[str, Tolerance | Iterable[Tolerance]] = (),
    weak: str | Weak | Iterable[Weak] | Mapping[str, str | Weak | Iterable[Weak]] = (),
    timeout: float | None = None,
    expect: Expectation | Iterable[Expectation] | Mapping[str, Any] = (),
    config: str | Mapping[str, str] = "",
    capacity: int | str | Capacity | Iterable[Capacity] | Mapping[str, Any] = (),
) -> Callable[[Builder], Builder]: ...
def case(
    builder: Any = None,
    /,
    *,
    tags: Names = (),
    params: Iterable[Any] | None = None,
    known: Any = (),
    tolerance: Any = (),
    weak: Any = (),
    timeout: float | None = None,
    expect: Any = (),
    config: Any = "",
    capacity: Any = (),
) -> Any:
    """Marks a function that returns a `Program` as a case.

    `params` makes one case per value, and passes the value to the function; a dict names the
    values. `known`, `tolerance`, `weak`, `expect`, `config` and `capacity` may then be dicts
    too, from those names. `timeout` is the seconds for each stage, in place of the setting.
    `expect` holds rules about the HLO, `config` names a config whose flags the case always needs,
    and `capacity` is the memory of one device, in which it must fit.
    """
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ValueError(f"timeout= takes a number of seconds above 0, not {timeout!r}")
    labelled = None if params is None else _labelled(params)
    declared = {"known": known, "tolerance": tolerance, "weak": weak, "expect": expect}
    declared["capacity"] = capacity
    declared = {k: tuple(v) if isinstance(v, Iterator) else v for k, v in declared.items()}
    declared["config"] = config
    for argument, given in declared.items():
        if isinstance(given, Mapping) and (strays := set(given) - set(labelled or ())):
            raise ValueError(f"{argument}= names {sorted(strays)}, which are not among params=")

    def own(label: str) -> dict[str, Any]:
        return {
            argument: given[label] if isinstance(given, Mapping) else given
            for argument, given in declared.items()
            if not isinstance(given, Mapping) or label in given
        }

    def decorate(function: Any) -> Any:
        if not callable(function):
            raise TypeError("@xg.case takes keyword arguments only, such as tags=[...]")
        name = function.__name__
        if not re.fullmatch(r"\w[\w.+-]*", name):  # it becomes a folder's name
            raise ValueError(f"a case cannot be called {name!r}; give the function a plain name")
        module = _importing_module()
        above = _has_a_decorator_above(function)
        file = Path(module.get("__file__") or "")

        def made(full_name: str, label: str, *arguments: Any) -> Case:
            declarations = Declarations.of(tags, **own(label))
            _, rules = counts_and_rules(own(label).get("expect", ()))
            return Case(full_name, function, arguments, declarations, file, above, timeout, rules)

        cases = [made(f"{name}-{label}", label, value) for label, value in (labelled or {}).items()]
        cases = cases or [made(name, "")]
        module.setdefault(CASES, []).extend(cases)
        setattr(function, CASES, cases)  # for a case file that imports it from a helper
        return function

    return decorate if builder is None else decorate(builder)


def _importing_module() -> dict[str, Any]:
    """Returns the globals of the module whose top-level code is running, if there is one."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return frame.f_globals


def _has_a_decorator_above(function: Any) -> bool:
    """Whether the decorator that is being applied is not the first in the function's source."""
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or code.co_filename != frame.f_code.co_filename:
        return False
    body = [line for *_, line in code.co_lines() if line and line > code.co_firstlineno]
    return bool(code.co_firstlineno < frame.f_lineno < min(body, default=0))


def _labelled(params: Iterable[Any]) -> dict[str, Any]:
    if isinstance(params, str | set | frozenset):
        raise TypeError("params= takes a list of values, or a dict from names to values")
    pairs = params.items() if isinstance(params, Mapping) else ((v, v) for v in params)
    remedy = (
        "give it a key of letters, digits and . + - that no other has"
        if isinstance(params, Mapping)
        else 'give each a name, as in params={"small": first, "large": second}'
    )
    labelled: dict[str, Any] = {}
    for key, value in pairs:
        if not (label := _label(key)):
            raise ValueError(f"the param {key!r:.60} has no name; {remedy}")
        if label in labelled:
            raise ValueError(f"the param {key!r:.60} is called '{label}', as another is; {remedy}")
        labelled[label] = value
    if not labelled:
        raise ValueError("params= is empty, so there would be no case")
    return labelled


def _label(value: Any) -> str:
    """A name for a folder: stable between runs, and the same on any file system. Empty if none."""
    if isinstance(value, tuple | list):
        parts = list(map(_label, value)) or ["empty"]
        return "-".join(parts) if all(parts) else ""
    if value is None or isinstance(value, str | int | float | np.generic):
        text = str(value)
    else:
        text = getattr(value, "__name__", None) or getattr(value, "name", None) or ""
    return re.sub(r"[^\w.+-]", "_", text) if isinstance(text, str) else ""
