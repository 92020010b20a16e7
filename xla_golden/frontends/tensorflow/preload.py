"""Imports TensorFlow for the server, and does once what every worker would do on its first op."""

import importlib
import sys

from xla_golden.cases.frameworks import keras_uses_jax

# Where JAX is installed, TensorFlow spends a second on importing it for one of its converters.
_hide = "jax" not in sys.modules and not keras_uses_jax()
if _hide:
    sys.modules["jax"] = None  # type: ignore[assignment]
try:
    importlib.import_module("tensorflow")
finally:
    if _hide:
        del sys.modules["jax"]

importlib.import_module("xla_golden.frontends.tensorflow.private").settle_kernel_registry()
