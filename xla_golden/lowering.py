"""Keeps `xla_golden.lowering.trace.Trace`, the released import path, for other packages."""

import sys

from xla_golden.frontends.tensorflow import trace

sys.modules[f"{__name__}.trace"] = trace
