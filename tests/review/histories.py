"""Goldens in a real git repository, written without a compiler so that there can be hundreds."""

import os
import subprocess
from dataclasses import replace

import numpy as np

from xla_golden import hlo
from xla_golden.cases.declarations import Declarations
from xla_golden.commands.diff.cli import review
from xla_golden.engine.snapshots import program_digest
from xla_golden.numerics.compare import PRECISIONS, Budgets
from xla_golden.numerics.data import Data
from xla_golden.protos.lowered import Lowered
from xla_golden.reports import terminal
from xla_golden.store.golden import Golden
from xla_golden.store.golden_file import write_golden

VALUES = np.arange(1, 25, dtype="float32").reshape(4, 6)
BUDGET = 2.0**-10
#: Markup of every kind that a report is written in.
AWKWARD = (
    "<img src=x></script></details> **b** [l](u) a|b\\| `t` ``` @me #1 :x: $m$ &lt; [red]\x1b[2J"
)


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | isolated, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Record")


def snapshot(*ops, layer="model/dense", **notes):
    lines = ["HloModule m", "ENTRY %main {", "  %v0 = f32[4,6]{1,0} parameter(0)"]
    for i, op in enumerate(ops):
        origin = f'metadata={{op_name="{layer}/Op"}}'
        lines.append(f"  %v{i + 1} = f32[4,6]{{1,0}} {op}(%v{i}), {origin}")
    form = hlo.review_form("\n".join([*lines, "}"]), parameters=["input.0"])
    return hlo.Snapshot(form.text, notes, form.origins)


def budgets(limits):
    return Budgets(dict.fromkeys(PRECISIONS, limits))


def golden(outputs=None, budget=BUDGET, ops=("tanh",), **fields):
    outputs = outputs or {"y": VALUES}
    plain = Golden(
        Data({"input.0": VALUES}, {}),
        Lowered(b"module", ("input.0",), tuple(outputs)),
        snapshot(*ops).body,
        outputs,
        budgets({name: np.full(a.shape, budget, "float32") for name, a in outputs.items()}),
        (),
        Declarations(),
        {"compiler": "tensorflow 2.21.0", "keras": "3", "eager": "compared"},
    )
    return replace(plain, **fields)


class History:
    def __init__(self, root, project="."):
        self.root, self.goldens = root, root / project / "goldens"

    def record(self, case="a/b", stored=None, optimized=("tanh",), version="2.21.0", **options):
        stored = stored or golden()
        folder = self.goldens / case
        folder.mkdir(parents=True, exist_ok=True)
        write_golden(folder / "golden.h5", stored)
        notes = {"program": program_digest(stored.hlo)}
        (folder / "lowered.hlo").write_text(hlo.Snapshot(stored.hlo, notes).render())
        compiled = snapshot(*optimized, compiler=f"tensorflow {version}", **notes, **options)
        (folder / "cpu.hlo").write_text(compiled.render())
        return folder

    def commit(self):
        commit(self.root)

    def review(self, revision="HEAD"):
        return review(self.goldens, revision)

    def text(self, revision="HEAD"):
        return terminal.render_document(self.review(revision)).plain

    def alarms(self):
        sections = (each for entry in self.review().entries for each in entry.sections)
        return {group for each in sections if each.tone == "bad" for group in each.groups}
