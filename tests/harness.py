"""A user's project in a temporary folder, driven through the real command line."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from xla_golden.cli import main
from xla_golden.store.folder import Folder

REPO = Path(__file__).parents[1]
#: The optimized snapshot that platform `cpu` keeps on this machine.
CPU_HLO = f"cpu-{os.uname().machine}.hlo"
PROGRESS = re.compile(r"^(?:\[\d+ s\]|\S+ \[.*\] fails:) .*\n", re.MULTILINE)
IMPORTS = "import keras\nimport numpy as np\nimport tensorflow as tf\nimport xla_golden as xg\n"


def outside_pytest():
    """The environment without pytest's variables, which make a new pytest act as a worker."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}


@dataclass
class Run:
    code: int
    #: Standard output, then standard error.
    text: str
    #: The results of its JSON report.
    results: list
    #: The progress lines, which are not in `text`: only a slow run has them.
    progress: str = ""

    def result(self, case=None):
        (found,) = [r for r in self.results if case is None or r["case"].endswith(f"/{case}")]
        return found

    def findings(self, case=None, severity="error"):
        return [f for f in self.result(case)["findings"] if f["severity"] == severity]

    def kinds(self, case=None, severity="error"):
        return {finding["kind"] for finding in self.findings(case, severity)}

    def message(self, kind, case=None):
        return "\n".join(f["message"] for f in self.result(case)["findings"] if f["kind"] == kind)

    @property
    def statuses(self):
        return {result["case"]: result["status"] for result in self.results}


class Project:
    def __init__(self, root, patches):
        self.root, self._patches = root, patches
        self.goldens = root / "goldens"

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(textwrap.dedent(text))

    def cases(self, source, file="m"):
        """Writes a case file, with the usual imports."""
        self.write(f"models/{file}.py", IMPORTS + textwrap.dedent(source))

    def jax_cases(self, source, file="m"):
        """Does as `cases` without TensorFlow, whose import would cost each JAX worker seconds."""
        imports = IMPORTS.replace("import keras", "").replace("tensorflow as tf", "jax")
        self.write(f"models/{file}.py", imports + textwrap.dedent(source))

    def edit(self, old, new, path="models/m.py"):
        text = (self.root / path).read_text()
        assert old in text
        (self.root / path).write_text(text.replace(old, new))

    def copy_of(self, other):
        shutil.copytree(other.root, self.root, dirs_exist_ok=True)
        return self

    def golden(self, case):
        return Folder(self.goldens / case).golden()

    def files(self):
        """The content of everything under goldens/."""
        paths = (path for path in self.goldens.rglob("*") if path.is_file())
        return {path.relative_to(self.goldens).as_posix(): path.read_bytes() for path in paths}

    def run(self, *arguments, cwd=".", **environment):
        """The command, in this process. Of `environment`, only XLA_FLAGS reaches workers."""
        out = io.StringIO()
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root / cwd)
            patch.setattr("signal.signal", lambda *_: None)
            for (owner, name), value in self._patches.items():
                patch.setattr(owner, name, value)
            for name, value in environment.items():
                patch.setenv(name, value)
            patch.setattr("sys.stdout", out)
            patch.setattr("sys.stderr", out)
            with pytest.raises(SystemExit) as exit:
                main(self._with_json(arguments))
        return self._finished(exit.value.code or 0, out.getvalue())

    def spawn(self, *arguments, **environment):
        """The command in a process of its own, which costs an import of the compiler."""
        done = subprocess.run(
            [sys.executable, "-m", "xla_golden", *self._with_json(arguments)],
            cwd=self.root,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
        )
        return self._finished(done.returncode, done.stdout + done.stderr)

    def pytest(self, *arguments):
        """A real pytest, in a process of its own."""
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments],
            cwd=self.root,
            env=outside_pytest(),
            capture_output=True,
            text=True,
            timeout=300,
        )
        return Run(done.returncode, done.stdout + done.stderr, [])

    def keep_result_file(self):
        """Moves the last command's result file out of the next one's way, and returns its path."""
        number = len(list(self.root.glob("kept-*.json")))
        return (self.root / "result.json").rename(self.root / f"kept-{number}.json")

    def _with_json(self, arguments):
        (self.root / "result.json").unlink(missing_ok=True)
        reports = (
            arguments[0] in ("record", "check", "audit", "explain") and "--json" not in arguments
        )
        json_option = ["--json", str(self.root / "result.json")] if reports else []
        return [*map(str, arguments), *json_option]

    def _finished(self, code, text):
        report = self.root / "result.json"
        results = json.loads(report.read_text())["results"] if report.exists() else []
        return Run(code, PROGRESS.sub("", text), results, "".join(PROGRESS.findall(text)))
