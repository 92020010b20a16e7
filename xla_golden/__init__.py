"""Regression tests for the XLA compiler. Importing this does not import TensorFlow.

PYTEST_DONT_REWRITE, since in a capture's command this is imported before pytest starts.
"""

import importlib
from typing import TYPE_CHECKING, Any

from xla_golden.version import __version__

if TYPE_CHECKING:
    from xla_golden.cases.case import case
    from xla_golden.cases.declarations import Capacity, Known, Tolerance, Weak
    from xla_golden.cases.expectations import Count, Rule
    from xla_golden.cases.inputs import integers, normal, uniform
    from xla_golden.cases.program import GeneratedWeights, Program
    from xla_golden.errors import XlaGoldenError
    from xla_golden.frontends.hlo_files.reading import from_hlo
    from xla_golden.frontends.model_files.loaders import from_model, load_model
    from xla_golden.frontends.training import training

__all__ = [
    "Capacity",
    "Count",
    "GeneratedWeights",
    "Known",
    "Program",
    "Rule",
    "Tolerance",
    "Weak",
    "XlaGoldenError",
    "__version__",
    "case",
    "from_hlo",
    "from_model",
    "integers",
    "load_model",
    "normal",
    "training",
    "uniform",
]

# Loaded on first use: pytest imports this package in every project where it is installed.
_HOMES = (
    "errors",
    "frontends.hlo_files.reading",
    "cases.inputs",
    "cases.case",
    "cases.declarations",
    "cases.expectations",
    "cases.program",
    "frontends.training",
    "frontends.model_files.loaders",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        importlib.import_module(f"{__name__}.errors").refuse_windows()
        for home in _HOMES:
            module = importlib.import_module(f"{__name__}.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
