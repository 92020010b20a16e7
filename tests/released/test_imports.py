"""Import paths that other packages' backends and stored reproducers rely on."""

import subprocess
import sys

import pytest

PATHS = {
    "xla_golden.errors": "XlaGoldenError UsageError CaseError CompileError NoReferenceError "
    "WorkLimitError MissingGoldenError StaleGoldenError BadGoldenError UnsupportedError suggestion",
    "xla_golden.hlo": "Comparison Figure HloSyntaxError "
    "Instruction Module Review Snapshot bounded_diff compare figures parse review_form shortened",
    "xla_golden.backends.base": "Platform Target Optimized Observed Executable Backend slug "
    "gpu_precision Precision Array Arrays HloText Lowered",
    "xla_golden.backends.pjrt.backend": "cpu",
    "xla_golden.cli.explaining": "show_fault",
    "xla_golden.cli": "main",
}


@pytest.mark.parametrize("module", PATHS)
def test_it_imports_first_in_a_fresh_process(module):
    script = f"from {module} import {', '.join(PATHS[module].split())}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
