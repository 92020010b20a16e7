"""The package as users get it."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import REPO

import xla_golden as xg

UV = str(Path(sys.executable).with_name("uv"))


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def installed(source, tmp_path):
    """A new environment that sees our dependencies through a path, and so not the checkout."""
    venv = tmp_path / "an environment"
    output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    if source == "git":
        package = f"xla-golden @ git+{REPO.as_uri()}"
    else:
        output_of(
            sys.executable, "-m", "hatchling", "build", "-t", source, "-d", tmp_path, cwd=REPO
        )
        (package,) = tmp_path.glob("xla_golden-*")
    output_of(
        UV,
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--no-cache",
        "-p",
        venv,
        package,
    )
    where = output_of(venv / "bin/python", "-c", "import xla_golden as x; print(x)", cwd=tmp_path)
    assert str(site) in where
    return venv, site / "xla_golden"


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_other_sources_install_every_file(source, tmp_path):
    venv, package = installed(source, tmp_path)
    tracked = output_of("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=REPO / "xla_golden")
    assert {"py.typed", "reference/evaluator.cc"} < set(tracked.split())
    assert [name for name in tracked.split() if not (package / name).exists()] == []
    assert output_of(venv / "bin/xla-golden", "--version").split() == ["xla-golden", xg.__version__]
    completing = {
        "_XLA_GOLDEN_COMPLETE": "complete_bash",
        "COMP_WORDS": "xla-golden rec",
        "COMP_CWORD": "1",
    }
    assert output_of(venv / "bin/xla-golden", env=completing).split() == ["record"]


def test_a_wheel_outside_the_checkout_records_and_checks_without_a_compiler(recorded, tmp_path):
    venv, _ = installed("wheel", tmp_path)
    recorded.edit('"tanh"', '"relu"')
    command = venv / "bin/xla-golden"
    assert "3 changed" in output_of(command, "record", cwd=recorded.root)
    bare = {**os.environ, "PATH": "", "CXX": "", "XLA_GOLDEN_CACHE": str(tmp_path / "cache")}
    assert output_of(command, "check", cwd=recorded.root, env=bare).split()[-2:] == ["1", "passed"]
    refused = subprocess.run([command, "record"], cwd=recorded.root, env=bare, capture_output=True)
    assert refused.returncode == 2
    assert b"Install g++" in refused.stderr


def test_the_script_is_record_and_ends_with_a_summary(recorded):
    text = output_of(
        sys.executable, REPO / "tools/regen_goldens.py", "--tag", "small", cwd=recorded.root
    )
    assert [line for line in text.splitlines() if not line.startswith("[")] == [
        "1 passed",
        "Files: 0 added, 0 changed, 3 left alone",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import xla_golden as xg; xg.case, xg.normal(2), xg.Known"],
        ["-m", "xla_golden", "--help"],
        ["-m", "xla_golden", "show", "m/net"],
    ],
)
def test_what_needs_no_tensorflow_does_not_import_it(recorded, arguments):
    log = output_of(sys.executable, "-X", "importtime", *arguments, cwd=recorded.root)
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "xla_golden" in imported
    assert not imported & {"tensorflow", "keras", "jax"}
