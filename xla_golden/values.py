"""Keeps the released import paths of the types that `backends.base` names, for other packages."""

import sys

from xla_golden.backends import base

golden = lowered = base  # it has Precision, Array, Arrays, HloText and Lowered
sys.modules.update(
    {f"{__name__}.{name}": globals()[name] for name in ("finding", "golden", "lowered")}
)
