"""Counts the alarms of `bench --baseline` on unchanged code, and on a model that is 30% slower."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ZOO = Path(__file__).resolve().parents[2] / "models"
BASELINE = "--baseline=base.json"
CASES = ["bench/networks/transformer", "bench/networks/lstm", "loop"]
LOOP = """\
import tensorflow as tf
import xla_golden as xg

@xg.case
def steps():
    def run(x, weights):
        state = x
        for _ in tf.range({}):
            state = tf.tanh(state @ weights * 0.05 + x)
        return state

    return xg.Program(run, [xg.normal((16, 64)), xg.normal((64, 64))])
"""


def command(project: Path, *arguments: str) -> int:
    line = [sys.executable, "-m", "xla_golden", *arguments]
    done = subprocess.run(line, cwd=project, capture_output=True, text=True, check=False)
    if done.returncode and BASELINE not in arguments:
        sys.exit(done.stdout + done.stderr)
    return done.returncode


def record(project: Path, steps: int) -> None:
    (project / "models/loop.py").write_text(LOOP.format(steps))
    command(project, "record", *CASES)


def gate(project: Path, title: str, runs: int, *cases: str) -> None:
    exits, verdicts, factors = Counter[int](), Counter[str](), []
    for run in range(runs):
        file = project / f"{title}-{run}.json"
        exits[command(project, "bench", *cases, BASELINE, f"--json={file}")] += 1
        for result in json.loads(file.read_text())["results"]:
            verdicts.update(change["verdict"] for change in result["changes"])
            factors += [change["factor"]["median"] for change in result["changes"]]
    print(f"{title}: exit statuses {dict(exits)}, verdicts {dict(verdicts)}")
    print(f"  factors: {' '.join(f'{each:.2f}' for each in sorted(factors))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unchanged", type=int, default=20, help="runs")
    parser.add_argument("--planted", type=int, default=10, help="runs")
    parser.add_argument("--project", type=Path, help="a folder that keeps each run's JSON")
    given, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        project = (given.project or Path(temporary)).resolve()
        shutil.copytree(ZOO, project / "models", dirs_exist_ok=True)
        record(project, 100)
        runtimes = ["--runtime=function", "--runtime=xla"]
        command(project, "bench", *CASES, *runtimes, *options, "--json=base.json")
        gate(project, "unchanged", given.unchanged)
        record(project, 138)  # a fifth of a call is overhead, so this takes 30% longer
        gate(project, "planted", given.planted, "loop")


if __name__ == "__main__":
    main()
