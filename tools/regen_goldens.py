#!/usr/bin/env python3
"""Regenerates goldens after an intended change: `xla-golden record`, with the same arguments."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    python = Path(__file__).resolve().parents[1] / ".venv" / "bin" / "python"
    if find_spec("xla_golden") is None:
        if not python.exists() or Path(sys.executable) == python:
            print("xla-golden is not installed. Run `make .venv` first.", file=sys.stderr)
            sys.exit(2)
        os.execv(python, [str(python), *sys.argv])

    from xla_golden.cli import main

    main(["record", *sys.argv[1:]])
