"""A program as XLA receives it."""

import hashlib
import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xla_golden.errors import CaseError
from xla_golden.numerics.dtypes import Array, Arrays

#: Starts the name of a result that says whether a callback raised a certain exception.
RAISES = "raises "
_EXCEPTION = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)+(?:[\w.<>]+\.)?_*(\w.*)")
_LONGEST = 160
#: Paths, addresses and floats.
_VARYING = re.compile(r"\S*/\S*|0x\w+|-?\d+(\.\d+(e[-+]?\d+)?|\.?e[-+]?\d+)")


@dataclass(frozen=True)
class Lowered:
    """An HLO module, with the names that tie it to a case's data and outputs."""

    #: A serialized HloModuleProto. Text would lose large constants and the sign of zero.
    module: bytes = field(repr=False)
    #: The input or weight that each parameter takes. Shape-like and empty inputs have none.
    parameters: tuple[str, ...]
    #: The output that each result is; updated variables come last, under their own names.
    results: tuple[str, ...]
    #: The parameter whose buffer a result may take over, by the result's name.
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: How often the module runs on each input set, each time on the variables that it last gave.
    steps: int = 1
    #: The number of further input sets. Each starts from the same weights.
    more: int = 0
    #: By "parameter NAME" or "result NAME", a layout or kind of memory that the user chose, as
    #: StableHLO's attributes. HLO does not hold these.
    formats: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def run_all(self, run: Callable[[Arrays], Arrays], arrays: Arrays) -> dict[str, Array]:
        """Calls `run` for each step on each input set, and returns all the outputs.

        Those of a later input set start with `more.0.`, and those of one of several steps with
        `step1.`. Updated variables have their plain names after the last step. They are given
        after the first too, since each further step can amplify rounding. An array whose name
        starts in the same way takes the place of the plain one, in those runs.

        A run in which a callback raises has one output, which is named after the exception.
        """
        return self.name_all(lambda given: _outcome(run(given)), arrays)

    def name_all(self, run: Callable[[Arrays], Arrays], arrays: Arrays) -> dict[str, Array]:
        """Does as `run_all`, and never looks at a value. So they may stand for arrays."""
        outputs = {}
        for start in ["", *map(input_set_prefix, range(self.more))]:
            state = dict(arrays) | _under(start, arrays)
            for step in range(1, self.steps + 1):
                own = f"{start}step{step}." if self.steps > 1 else start
                got = run(state | _under(own, arrays))
                updated = {name: got[name] for name in self.aliases if name in got}
                state |= {self.aliases[name]: values for name, values in updated.items()}
                for name, values in got.items():
                    last = name in updated and step == self.steps
                    if last or name not in updated or step == 1:
                        if (full := (start if last else own) + name) in outputs:
                            raise CaseError(f"two outputs would be named '{full}'; rename that one")
                        outputs[full] = values
        return outputs

    def sources(self) -> dict[str, str]:
        """Returns, for each output of `run_all`, the result that it comes from."""
        own_names: Any = {name: name for name in self.results}
        return {name: str(each) for name, each in self.name_all(lambda _: own_names, {}).items()}

    def outputs_from(self, flags: list[bool]) -> set[str]:
        """Returns the outputs of `run_all` that come from the flagged results."""
        flagged = dict(zip(self.results, flags, strict=True))
        return {name for name, result in self.sources().items() if flagged[result]}

    def later_outputs(self) -> set[str]:
        """Returns the outputs of `run_all` that come from a step after the first."""
        numbers = itertools.count()

        def mark(_: Arrays) -> Any:
            return dict.fromkeys(self.results, next(numbers) % self.steps)

        return {name for name, step in self.name_all(mark, {}).items() if step}


def raised(text: str) -> Arrays:
    """Returns the outcome of a run that ended in the last traceback in `text`; empty if none did.

    Its name has the message's first line, without what varies with the machine.
    """
    lines = (_VARYING.sub("…", each) for each in _EXCEPTION.findall(text)[-1:])
    return {RAISES + _shortened(line.strip(": ")): np.array(True) for line in lines}


def _shortened(line: str) -> str:
    """A digest stands for the end of a long line, so that two never become the same."""
    if len(line) <= _LONGEST:
        return line
    return f"{line[:_LONGEST]} #{hashlib.sha256(line.encode()).hexdigest()[:8]}"


def _outcome(got: Arrays) -> Arrays:
    exceptions = {name: got[name] for name in got if name.startswith(RAISES) and got[name]}
    return exceptions or {name: got[name] for name in got if not name.startswith(RAISES)}


def input_set_prefix(index: int) -> str:
    return f"more.{index}."


def _under(prefix: str, arrays: Arrays) -> dict[str, Array]:
    found = (name for name in arrays if prefix and name.startswith(prefix))
    return {name.removeprefix(prefix): arrays[name] for name in found}


@dataclass(frozen=True)
class HloText:
    """A module as a compiler printed it."""

    text: str = field(repr=False)
    #: Digests of the constants that the text elides, by instruction name.
    constants: Mapping[str, str] = field(default_factory=dict, repr=False)
