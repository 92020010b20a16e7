"""Measures `capture` against the command alone, and plants edits in optax.

    python tools/speed/capture.py FOLDER COMMAND...
    python tools/speed/capture.py --plant FOLDER COMMAND...

It works in a copy of FOLDER. For `--plant`, that is the source of optax 0.2.9.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

_TRANSFORM, _TREES = "optax/_src/transform.py", "optax/tree_utils/_tree_math.py"
#: A file, a text in it, and what its first occurrence becomes.
EDITS = [
    (_TRANSFORM, "bias_correction(nu, b2, count_inc)", "bias_correction(nu, b1, count_inc)"),
    (_TRANSFORM, "jax.lax.rsqrt(n + eps)", "jax.lax.rsqrt(n * 1.01 + eps)"),
    (_TRANSFORM, "rsqrt(n - abs_sq(m) + eps)", "rsqrt(n + abs_sq(m) + eps)"),
    (_TRANSFORM, "(updates, state.mu, b2, 1)", "(updates, state.mu, b1, 1)"),
    (_TRANSFORM, "lambda m, v: m / v, mu_hat, nu", "lambda m, v: m / v, mu, nu"),
    (_TRANSFORM, "param_norm / (update_norm + eps)", "update_norm / (param_norm + eps)"),
    (_TRANSFORM, "optax.tree.sub(g, state.g)", "optax.tree.sub(state.g, g)"),
    (_TRANSFORM, "jnp.array(value - f_min)", "jnp.array(2 * value - f_min)"),
    (_TREES, "(1 - decay) * (g**order) + decay * t", "(1 - decay) * (g**order) + t"),
    (_TREES, "1 - decay**count", "1 - decay ** (count + 1)"),
]


def timed(folder: Path, *command: str) -> tuple[float, str]:
    started = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return time.monotonic() - started, done.stdout + done.stderr


def ours(folder: Path, name: str, *arguments: str) -> tuple[float, str, list[Any]]:
    """Returns the seconds, the output and the results of one of xla-golden's commands."""
    report = folder.parent / "result.json"
    command = sys.executable, "-m", "xla_golden", name, "--json", str(report), *arguments
    return *timed(folder, *command), json.loads(report.read_bytes())["results"]


def measure(folder: Path, command: list[str]) -> None:
    alone, _ = timed(folder, *command)
    print(f"{'the command':14} {alone:6.1f} s")
    capture = "capture", "unit", "--", *command
    steps = {
        "capture": capture,
        "check": ("check",),
        "replay": ("check", "--platform", "pjrt-cpu"),
        "capture again": capture,
    }
    for name, arguments in steps.items():
        seconds, printed, results = ours(folder, *arguments)
        statuses = dict(Counter(each["status"] for each in results))
        print(f"{name:14} {seconds:6.1f} s, {seconds / alone:.2f} times; {statuses}")
        for line in printed.splitlines():
            if line.startswith(("The command ran", "Left out", "Files:")) or " fails: " in line:
                print(f"    {line[:200]}", flush=True)
    sizes = [each.stat().st_size for each in folder.rglob("golden.h5")]
    print(f"The median golden has {statistics.median(sizes) / 1000:.1f} kB.")


def plant(folder: Path, command: list[str]) -> None:
    ours(folder, "capture", "unit", "--", *command)
    for file, old, new in EDITS:
        source = (folder / file).read_text()
        assert old in source, old
        (folder / file).write_text(source.replace(old, new, 1))
        results = ours(folder, "check", "--hlo=off")[2]
        (folder / file).write_text(source)
        wrong = [r["case"] for r in results if any(f["kind"] == "outputs" for f in r["findings"])]
        suite = "fails" if any(each["case"] == "unit" for each in results) else "passes"
        print(f"{new}: the suite {suite}; {len(wrong)} on outputs {wrong[:1]}", flush=True)


if __name__ == "__main__":
    plants = sys.argv[1] == "--plant"
    original, *given = sys.argv[1 + plants :]
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(original, copy := Path(scratch, "copy"))
        (plant if plants else measure)(copy, given)
