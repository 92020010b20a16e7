"""Compiles ahead of time: the executable is serialized here, and runs in another process."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jax

from xla_golden.backends.base import Observed, Optimized
from xla_golden.backends.pjrt import backend, loader
from xla_golden.errors import CaseError, CompileError, UnsupportedError
from xla_golden.native import messages
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered

# By its path, since the package may be neither installed nor in the current folder.
_LOADER = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parents[3])!r}); import xla_golden; "
    f"del sys.path[0]; from {loader.__name__} import main; main()"
)


class LoaderDiedError(CaseError):
    kind = "crash"


class AheadOfTime:
    """The compiler is that of `pjrt-cpu`, so the two share a target and its snapshot."""

    device = None

    def __init__(self) -> None:
        self._compiler = backend.cpu()
        self.target = self._compiler.target

    def self_test(self) -> None:
        self._compiler.self_test()

    def compile(self, lowered: Lowered, trace: object = None) -> "Serialized":
        compiled = self._compiler.compile(lowered)
        if len(compiled.devices) > 1:
            raise UnsupportedError("it is for several devices; check it with --platform pjrt-cpu")
        try:
            return Serialized(compiled, bytes(compiled.executable.serialize()))
        except jax.errors.JaxRuntimeError as error:
            raise CompileError(f"XLA cannot serialize it: {messages.summary(error)}") from error


@dataclass(frozen=True)
class Serialized:
    compiled: backend.Compiled
    executable: bytes

    def run(self, arrays: Arrays) -> Arrays:
        signature = self.compiled.signature
        needed = {name: arrays[name] for name in signature.parameters}
        with tempfile.TemporaryDirectory() as folder:
            request, answer = Path(folder, "request"), Path(folder, "answer")
            request.write_bytes(pickle.dumps((self.executable, signature, needed)))
            done = subprocess.run(
                [sys.executable, "-P", "-c", _LOADER, request, answer],
                env={**os.environ, "JAX_PLATFORMS": "cpu"},
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
            if done.returncode:
                # A status of its own is a Python exception of ours, and no crash of XLA's.
                error = LoaderDiedError if done.returncode < 0 else RuntimeError
                raise error(_death(done.returncode, done.stderr))
            outcome: Observed | str = pickle.loads(answer.read_bytes())
        if isinstance(outcome, str):
            raise CompileError(f"XLA cannot load and run its own executable: {outcome}")
        return outcome

    def optimized(self) -> Optimized:
        return self.compiled.optimized()


def _death(code: int, log: str) -> str:
    cause = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    last = [line[:400] for line in log.splitlines()[-8:]]
    return "\n".join([f"the loader {cause} while running the serialized executable", *last])
