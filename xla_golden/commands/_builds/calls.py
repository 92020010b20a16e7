"""Calls a function of this very copy of xla-golden, in another environment."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from xla_golden.commands._builds.environments import PACKAGE
from xla_golden.engine.suite import Progress, no_progress
from xla_golden.errors import UsageError, XlaGoldenError
from xla_golden.workers import temporary

T = TypeVar("T")


def call(python: Path, under: object, function: Callable[[Progress], T], progress: Progress) -> T:
    """The function and its result must pickle. Errors say that they happened `under` that."""
    try:
        return (
            function(progress) if python == Path(sys.executable) else _elsewhere(python, function)
        )
    except XlaGoldenError as error:
        raise UsageError(f"Under {under}: {error}") from error


def _elsewhere(python: Path, function: Callable[[Progress], T]) -> T:
    with temporary.folder() as folder:
        # Alone in a folder: beside an installed package lies another TensorFlow.
        Path(folder, "xla_golden").symlink_to(PACKAGE)
        paths = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
        answer = Path(folder, "answer")
        done = subprocess.run(
            [python, "-P", "-m", __name__, answer],
            input=pickle.dumps(function),
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
        )
        if done.returncode:
            raise UsageError(done.stderr.decode(errors="replace").strip()[-3000:] or "it died.")
        result: T = pickle.loads(answer.read_bytes())
        return result


if __name__ == "__main__":
    try:
        Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)(no_progress)))
    except XlaGoldenError as refusal:
        sys.exit(str(refusal))
