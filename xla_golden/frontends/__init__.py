"""Where programs come from. To add a front end, add a folder here.

Its `__init__.py` has `takes(program) -> bool`, and imports no compiler. Its `traced.py` has
`trace(program, case_id, device) -> Traced`. TensorFlow gets the programs that no other takes.
"""

import importlib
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
    front_end = importlib.import_module(f"{next(takers, f'{__name__}.tensorflow')}.traced")
    traced: Traced = front_end.trace(program, case_id, device)
    return traced
