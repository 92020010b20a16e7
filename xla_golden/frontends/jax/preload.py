"""Imports JAX for the server, and Keras if that runs on JAX."""

import importlib
import sys

from xla_golden.cases.frameworks import keras_uses_jax

importlib.import_module("xla_golden.frontends.jax.traced")
if keras_uses_jax() and "tensorflow" not in sys.modules:
    # Keras imports TensorFlow wherever it is installed, though it needs none of it here.
    sys.modules["tensorflow"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("xla_golden.frontends.jax.keras_weights")
    finally:
        del sys.modules["tensorflow"]
