"""Measures the check's own speed and memory. docs/reference/benchmarks.md has the figures."""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import ordinary
from sampler import Profile, sampled

from xla_golden.cases.selection import Selection
from xla_golden.cases.settings_file import load_settings
from xla_golden.engine import runner, suite
from xla_golden.engine.observe import observe
from xla_golden.engine.record import write_golden
from xla_golden.store.golden_file import read_golden
from xla_golden.verdict.runs import Run
from xla_golden.workers.client import Pool
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Outcome

HERE = Path(__file__).resolve().parent
ORDINARY = """\
import ordinary
import xla_golden as xg

@xg.case
def model():
    model, shape = ordinary.build("{name}")
    return xg.Program(model, [xg.normal(shape, seed=0)], weights="generated")
"""
#: Nothing in it is seeded from the id, so a copy of its goldens fits a copy of it.
COPYABLE = """\
import keras
import ordinary
import xla_golden as xg

@xg.case(params=ordinary.NAMES[:18])
def model(name):
    keras.utils.set_random_seed(0)
    model, shape = ordinary.build(name)
    return xg.Program(model, [xg.normal(shape, seed=0)])
"""
LARGE = """\
import keras
import xla_golden as xg

@xg.case(params=["stored", "generated"])
def model(weights):
    layers = [keras.layers.Dense(4096, "tanh") for _ in range(15)]
    model = keras.Sequential([keras.Input((4096,)), *layers])
    return xg.Program(model, [xg.normal((1, 4096))], weights=weights)
"""
#: The middle size of each family.
EDITED = ("mlp5", "cnn5", "rnn5", "text5")
LARGE_BYTES = 15 * 4097 * 4096 * 4


def side_by_side(project: Path, runs: int = 3) -> None:
    """The check beside its floor and beside the suite that a user would write, in turns."""
    _recorded(project)
    (project / "expected").mkdir(exist_ok=True)
    by_hand = [sys.executable, str(HERE / "by_hand.py"), "expected"]
    ratios, overheads = [], []
    for _ in range(runs):
        theirs, ours = _seconds(project, by_hand), _seconds(project, _command("check"))
        floor = _seconds(project, [sys.executable, str(HERE / "floor.py")])
        ratios.append(theirs / ours)
        overheads.append(ours / floor - 1)
        print(
            f"by hand {theirs:.1f} s, check {ours:.1f} s, floor {floor:.1f} s: "
            f"{ratios[-1]:.2f} times as fast, {overheads[-1]:+.1%} on the floor"
        )
    print(
        f"median: {statistics.median(ratios):.2f} times as fast, "
        f"{statistics.median(overheads):+.1%} on the floor"
    )


def daily_loop(project: Path) -> None:
    """`--changed` and `--watch` beside a full check, and the commands that only look."""
    _recorded(project)
    full = _seconds(project, _command("check"))
    changed = [*_command("check"), "--changed", "--json", "result.json"]
    nothing = statistics.median(_seconds(project, changed) for _ in range(5))
    print(
        f"check {full:.1f} s; nothing changed {nothing:.2f} s, {full / nothing:.0f} times as fast"
    )
    for name in EDITED:
        _edit(project, name)
        seconds = _seconds(project, changed)
        print(f"{name} edited: {seconds:.1f} s, {full / seconds:.1f} times as fast")
    watch = [*_command("check"), "--watch", "--json", "result.json"]
    with subprocess.Popen(watch, cwd=project, stdout=subprocess.PIPE, text=True) as process:

        def wait_for(words: str) -> float:
            assert process.stdout and any(words in line for line in process.stdout)
            return time.perf_counter()

        wait_for("Waiting")
        for name in EDITED:
            _edit(project, name)
            started = time.perf_counter()
            seconds = wait_for(f"{name}/model") - started
            wait_for("Waiting")
            results = json.loads((project / "result.json").read_text())["results"]
            (own,) = (each["seconds"] for each in results if not each["cached"])
            print(
                f"--watch, {name}: verdict after {seconds:.2f} s, of which its own work {own:.2f}"
            )
        process.terminate()
    _seconds(project, ["git", "init", "-q"])
    _seconds(project, ["git", "add", "goldens"])
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    _seconds(project, ["git", *author, "commit", "-q", "--allow-empty", "-m", "Record"])
    for words in ("list", "show mlp1/model", "diff", "report result.json", "--help"):
        command = [sys.executable, "-m", "xla_golden", *words.split()]
        print(f"{words}: {statistics.median(_seconds(project, command) for _ in range(3)):.2f} s")


def _edit(project: Path, name: str) -> None:
    with (project / f"models/{name}.py").open("a") as file:
        file.write("# edited\n")


def share(project: Path) -> None:
    """How much of a check's time is in xla-golden's own code, with the libraries that it calls."""
    _recorded(project)
    started = time.process_time()
    seconds = sum((each.seconds for each in _profiled(project, suite.run)), Counter[str]())
    seconds["the command's own process"] = time.process_time() - started  # type: ignore[assignment]
    total = seconds.total()
    own = total - seconds.pop("")
    weights = sum(spent for place, spent in seconds.items() if "generate.py" in place)
    print(f"of {total:.1f} s: generating weights {weights / total:.1%}")
    print(f"all other code of ours {(own - weights) / total:.1%}")
    for place, spent in seconds.most_common(12):
        print(f"  {spent / total:5.1%} {place}")


def scale(project: Path) -> None:
    """Time and the largest worker, for the 18 dense and convolutional models and ten copies."""
    project /= "scale"
    _write(project / "models/m0.py", COPYABLE)
    _seconds(project, _command("record"))
    for copies in (1, 10):
        for number in range(1, copies):
            shutil.copytree(project / "goldens/m0", project / f"goldens/m{number}")
            _write(project / f"models/m{number}.py", COPYABLE)
        started = time.perf_counter()
        profiles = _profiled(project, suite.run)
        seconds, peak = time.perf_counter() - started, max(each.peak for each in profiles)
        print(f"{len(profiles)} cases: {seconds:.1f} s, largest worker {peak / 1e6:.0f} MB")
    shutil.rmtree(project)


def large(project: Path) -> None:
    """The memory for a model with 1 GB of weights, beyond a worker that has only imported."""
    project /= "large"
    _write(project / "models/m.py", LARGE)
    for weights in ("stored", "generated"):
        for command in ("record", "check"):
            started = time.perf_counter()
            profiles = _profiled(
                project,
                functools.partial(suite.run, record=command == "record"),
                f"m/model-{weights}",
            )
            times = max(each.growth for each in profiles) / LARGE_BYTES
            seconds = time.perf_counter() - started
            print(f"{command}, {weights}: {times:.2f} times the weights, {seconds:.0f} s")
    shutil.rmtree(project)


def real_sizes(project: Path) -> None:
    """The cost of recording the zoo's real-size models, beside that of checking them."""
    cases = ["at_224-ResNet50", "at_224-MobileNetV2", "bert_base"]
    _record_and_check(project / "real", HERE.parents[1] / "models/large.py", cases)


def pretrained(project: Path) -> None:
    """The same for a pretrained ResNet50 and GPT-2, which it downloads."""
    _record_and_check(project / "pretrained", HERE / "pretrained.py", ["resnet50", "gpt2"])


def _record_and_check(project: Path, file: Path, cases: list[str]) -> None:
    _write(project / "models" / file.name, file.read_text())
    for case in (f"{file.stem}/{name}" for name in cases):
        costs = []
        for command in ("record", "check"):
            process = subprocess.Popen(
                [*_command(command), case], cwd=project, stdout=subprocess.PIPE
            )
            _, status, used = os.wait4(process.pid, 0)  # which counts its workers too
            if status:
                sys.exit(process.communicate()[0].decode())
            costs.append((used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6))
        (recording, peak), (checking, _) = costs
        golden = project / "goldens" / case / "golden.h5"
        print(
            f"{case}: record {recording:.0f} CPU s and {peak:.1f} GB, check {checking:.0f} CPU s: "
            f"{recording / checking:.1f} times. {golden.stat().st_size / 1e6:.2f} MB; "
            + read_golden(golden).budgets.method
        )
    shutil.rmtree(project)


def _profiled(project: Path, command: Callable[..., Run], *cases: str) -> list[Profile]:
    profiles: list[Profile] = []

    class Sampling(Pool):
        def run(self, job: Job[Any], environment: Mapping[str, str] | None = None) -> Outcome[Any]:
            if getattr(job, "func", None) not in (observe, write_golden):
                return super().run(job, environment)
            outcome = super().run(functools.partial(sampled, job), environment)
            profiles.append(outcome.events[-1])
            return replace(outcome, events=outcome.events[:-1])

    with mock.patch.object(runner, "Pool", Sampling):
        run = command(load_settings(project), suite.Request(Selection(cases)))
    if wrong := [result for result in run.results if result.status != "pass"]:
        sys.exit(f"A case did not pass: {wrong[0]}")
    return profiles


def _recorded(project: Path) -> None:
    """Makes a project with a file for each of the forty models."""
    if not (project / "goldens").exists():
        for name in ordinary.NAMES:
            _write(project / f"models/{name}.py", ORDINARY.format(name=name))
        _seconds(project, _command("record"))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _command(name: str) -> list[str]:
    return [sys.executable, "-m", "xla_golden", name]


def _seconds(project: Path, command: list[str]) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started


def main() -> None:
    parts: dict[str, Callable[[Path], None]] = {
        part.__name__: part
        for part in (side_by_side, daily_loop, share, scale, large, real_sizes, pretrained)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--project", type=Path, help="a folder that keeps the goldens for reuse")
    given = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as temporary:
        for name in given.parts:
            parts[name]((given.project or Path(temporary)).resolve())


if __name__ == "__main__":
    main()
