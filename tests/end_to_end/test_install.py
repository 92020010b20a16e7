"""The package as users get it."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import REPO

UV = str(Path(sys.executable).with_name("uv"))


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_wheel_outside_the_checkout_records_and_checks_without_a_compiler(recorded, tmp_path):
    """The new environment sees our dependencies through a path, and so not the checkout."""
    venv = tmp_path / "an environment"
    output_of(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPO)
    output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    output_of(UV, "pip", "install", "--offline", "--no-deps", "-p", venv, *tmp_path.glob("*.whl"))
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = output_of(
        venv / "bin/python", "-c", "import xla_golden as x; print(x)", cwd=recorded.root
    )
    assert str(site) in where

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
    assert text.splitlines() == [
        "pass     m/net [cpu]",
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
