"""Plants a slowdown with a flag, and sees what `compare --time` says of it and of equal builds.

    python tools/speed/slowdown.py

It needs an idle x86-64 machine. It fails if the slow line is not named, or on a false alarm.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SETTINGS = """[tool.xla-golden]
configs.same = { fast-math = false }
configs.slow = { flags = ["--xla_cpu_max_isa=SSE4_2"] }
"""
MODEL = """import jax
import jax.numpy as jnp
import xla_golden as xg

def step(w, x):
    h = x @ w
    h = jnp.tanh(h) * jnp.exp(-h * h) + jnp.log1p(h * h)  # which the flag gives shorter vectors
    return h @ w

@xg.case
def block():
    return xg.Program(jax.jit(step), [xg.normal((16, 16), stddev=0.1), xg.normal((16384, 16))])
"""
SLOW_LINE = "models/m.py:7"


def compared(project: Path, config: str) -> tuple[str, str]:
    """Returns the verdict on the run time, and the report on the fusions."""
    arguments = ["compare", "--config", "default", "--config", config, "--time", "--json", "r.json"]
    subprocess.run([sys.executable, "-m", "xla_golden", *arguments], cwd=project, check=True)
    (case,) = json.loads((project / "r.json").read_text())["cases"]
    return case["times"]["time"]["verdict"], json.dumps(case["slower_ops"][:1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder)).joinpath("models").mkdir()
        (root / "pyproject.toml").write_text(SETTINGS)
        (root / "models/m.py").write_text(MODEL)
        subprocess.run([sys.executable, "-m", "xla_golden", "record"], cwd=root, check=True)
        (planted, fusions), (equal, _) = compared(root, "slow"), compared(root, "same")
    print(f"With the flag: {planted}, in {fusions}\nEqual builds: {equal}")
    sys.exit(planted != "slower" or SLOW_LINE not in fusions or equal == "slower")
