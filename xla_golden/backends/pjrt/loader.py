"""The process that runs a serialized executable. It is given no program to compile."""

import pickle
import sys
from pathlib import Path

import jax

from xla_golden.backends.base import Observed
from xla_golden.backends.pjrt import execution, private


def main() -> None:
    """Both files are in the caller's own temporary folder; no golden holds an executable."""
    request, answer = map(Path, sys.argv[1:])
    serialized, signature, arrays = pickle.loads(request.read_bytes())
    jax.config.update("jax_enable_x64", True)
    device = jax.local_devices(backend="cpu")[0]
    outcome: Observed | str
    try:
        outcome = execution.run(private.load(device, serialized), device, signature, arrays)
    except jax.errors.JaxRuntimeError as error:
        outcome = " ".join(str(error).split())[:600]
    answer.write_bytes(pickle.dumps(outcome))
