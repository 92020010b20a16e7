"""Shows the fault: `python reproduce.py` exits with 1 while it is there.

To keep it as a regression test, copy this folder into a project's `models/`.
"""

import os
from pathlib import Path

import ml_dtypes  # noqa: F401 (it gives NumPy the narrow types)
import numpy as np

import xla_golden as xg

HERE = Path(__file__).resolve().parent


@xg.case
def reproducer():
    data = np.load(HERE / "data.npz")
    inputs = [data[f"input{i}"].view(dtype) for i, dtype in enumerate(['float32'])]
    return xg.from_hlo(HERE / "reproducer.hlo", inputs)


if __name__ == "__main__":
    from xla_golden.cli.explaining import show_fault

    os.environ.setdefault("XLA_FLAGS", '--xla_cpu_enable_fast_math=true')
    show_fault(Path(__file__), 'cpu')
