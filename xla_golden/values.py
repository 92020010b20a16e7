"""Keeps the released import paths of the types that `backends.base` names, for other packages."""

import sys

from xla_golden.backends import base
from xla_golden.verdict import finding

golden = lowered = base  # it has Precision, Array, Arrays, HloText and Lowered
for name, module in {"finding": finding, "golden": golden, "lowered": lowered}.items():
    sys.modules[f"{__name__}.{name}"] = module
