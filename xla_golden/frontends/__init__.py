"""Where programs come from. To add a front end, add a folder here.

Its `__init__.py` has `takes(program) -> bool`, and imports no compiler. Its `traced.py` has
`trace(program, case_id, device) -> Traced`, or None if it turns out not to be its own after all.
TensorFlow gets the programs that no other takes.
"""

import importlib
import itertools
import pkgutil

from xla_golden.cases.program import Program
from xla_golden.frontends.base import Traced


def trace(program: Program, case_id: str, device: str) -> Traced:
    """Hands the program to the front end that takes it."""
    folders = (f"{__name__}.{each.name}" for each in pkgutil.iter_modules(__path__) if each.ispkg)
    takers = (
        name
        for name in folders
        if hasattr(folder := importlib.import_module(name), "takes") and folder.takes(program)
    )
    front_ends = (f"{name}.traced" for name in itertools.chain(takers, [f"{__name__}.tensorflow"]))
    tries = (importlib.import_module(name).trace(program, case_id, device) for name in front_ends)
    traced: Traced = next(each for each in tries if each is not None)
    return traced
