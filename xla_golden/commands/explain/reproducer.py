"""Writes a reproducer: a module, its data, a script that shows the fault, and a bug report."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from xla_golden.commands.explain.explanation import Explanation, Sample, Symptom
from xla_golden.errors import UsageError
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array

HLO_FILE = "reproducer.hlo"
_FILES = (HLO_FILE, "data.npz", "reproduce.py", "report.md")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["repr"] = repr
_QUOTED_LINES = 150


@dataclass(frozen=True)
class Reproducer:
    sample: Sample
    hlo: str
    symptom: Symptom
    platform: str
    compiler: str
    flags: Sequence[str]
    #: For a lowering fault: the expression that calls the op on `inputs`, and all its inputs.
    call: str = ""


def clear(folder: Path) -> None:
    """An earlier reproducer must not pass for this run's."""
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)


def write(folder: Path, evidence: Reproducer, explanation: Explanation) -> None:
    sample = evidence.sample
    inputs = list(sample.arrays if evidence.call else sample.lowered.parameters)
    arrays = {f"input{i}": sample.arrays[name] for i, name in enumerate(inputs)}
    outputs = sample.expected["full"].outputs if sample.expected else {}
    expected = {f"expected{i}": values for i, values in enumerate(outputs.values())}
    lines = evidence.hlo.strip().splitlines()
    context = {
        "evidence": evidence,
        "explanation": explanation,
        "flags": " ".join(evidence.flags),
        "quoted_flags": shlex.quote(" ".join(evidence.flags)),
        "types": [array.dtype.name for array in arrays.values()],
        "values": {name: _shown(array) for name, array in (arrays | expected).items()},
        "hlo": "\n".join(lines) if len(lines) <= _QUOTED_LINES else "",
        "machine": f"{os.uname().sysname} {os.uname().machine}",
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / HLO_FILE).write_text(evidence.hlo.strip() + "\n", encoding="utf-8")
        stored: dict[str, Any] = {k: _storable(v) for k, v in (arrays | expected).items()}
        np.savez(folder / "data.npz", **stored)
        for name in _FILES[2:]:
            text = _TEMPLATES.get_template(f"{name}.jinja").render(context)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Use --output.") from error


def _storable(array: Array) -> Array:
    """NumPy's format lacks ml_dtypes' types, so those go in as their bits."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"u{array.itemsize}")


def _shown(array: Array) -> str:
    values = array if array.dtype.type.__module__ == "numpy" else dtypes.widened(array)
    text = np.array2string(values, threshold=32, separator=", ")
    return f"{dtypes.describe(array)} {' '.join(text.split())}"
