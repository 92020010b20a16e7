import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from harness import REPO

from xla_golden.backends.base import gpu_precision, slug

PJRT_HLO = f"pjrt-cpu-{os.uname().machine}.hlo"
PJRT = ("--platform", "pjrt-cpu")


def test_hard_programs_survive_the_route(project):
    project.write("models/m.py", Path(__file__).with_name("route_cases.py").read_text())
    recording = project.run("record")
    assert recording.code == 0, recording.text
    run = project.run("check", *PJRT, "--hlo", "off")
    # The declaration of total_order is limited to TensorFlow, which recorded the finding.
    assert run.statuses == dict.fromkeys(recording.statuses, "pass") | {"m/total_order": "xfail"}
    assert run.kinds("total_order", "known") == {"lowering"}
    assert "TOTAL" in project.golden("m/total_order").hlo
    assert project.golden("m/dynamic_result").outputs["output.0"].shape == (3, 2)
    ahead = project.run("check", "m/dynamic_result", "m/wide_types", "--platform", "aot-cpu")
    assert set(ahead.statuses.values()) == {"pass"}


def test_replay_needs_only_goldens_and_a_source_tree(recorded, tmp_path):
    shutil.rmtree(recorded.root / "models")
    shutil.copytree(REPO / "xla_golden", tmp_path / "xla_golden")
    blocked = ["tensorflow", "keras", "syrupy", "pytest", "google", "uv"]
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({blocked}))\n"
    )
    bare = {"PYTHONPATH": str(tmp_path), "PATH": "", "XLA_GOLDEN_CACHE": str(tmp_path / "cache")}
    before = recorded.files()
    assert recorded.spawn("record", *PJRT, **bare).code == 0
    after = recorded.files()
    assert after.keys() - before.keys() == {f"m/{c}/{PJRT_HLO}" for c in ("dense", "nan", "step")}
    assert all(after[name] == content for name, content in before.items())

    run = recorded.spawn("check", "m/step", *PJRT, "--platform", "aot-cpu", **bare)
    assert [(r["status"], r["findings"]) for r in run.results] == [("pass", [])] * 2
    assert "the model was not traced" in run.text
    refused = recorded.spawn("check", "--platform", "interpreter", **bare)
    assert refused.code == 2 and "pip install 'tensorflow" in refused.text


@pytest.mark.parametrize("platform", ["pjrt-cpu", "aot-cpu"])
def test_a_wrong_output_fails(recorded, rewrite, platform):
    rewrite("m/dense", outputs={"output": recorded.golden("m/dense").outputs["output"] * 1.001})
    run = recorded.run("check", "m/dense", "--platform", platform)
    assert (run.code, run.kinds()) == (1, {"outputs"})


def test_an_elided_constant_is_part_of_the_snapshot(recorded):
    recorded.run("record", "m/dense", *PJRT)
    recorded.edit("** 3", "** 5")
    recorded.run("record", "m/dense")
    run = recorded.run("check", "m/dense", *PJRT)
    assert (run.code, run.kinds()) == (1, {"optimized-hlo"})


@pytest.mark.parametrize("platform", ["pjrt-cpu", "aot-cpu"])
def test_a_buffer_that_is_not_donated_or_wrongly_taken_fails(recorded, rewrite, platform):
    lowered = recorded.golden("m/step").lowered
    assert lowered.aliases == {"total": "total"}
    rewrite("m/step", lowered=replace(lowered, aliases={"total": "scale"}))
    run = recorded.run("check", "m/step", "--platform", platform)
    assert run.code == 1
    assert run.message("outputs").splitlines() == [
        "the buffer of 'scale' was not donated to output 'total': "
        "the input is still alive after the run",
        "'total' is not donated, but the run took its buffer",
    ]


def test_a_result_in_another_buffer_than_its_donated_one_fails(recorded, rewrite):
    lowered = recorded.golden("m/step").lowered
    rewrite("m/step", lowered=replace(lowered, aliases={"output": "total"}))
    assert "is in another buffer" in recorded.run("check", "m/step", *PJRT).message("outputs")


def test_an_input_that_the_run_overwrites_fails():
    """No sound runtime does this, so the buffer here simply holds other values."""
    script = """
import jax, numpy as np
from xla_golden.backends.pjrt import execution
signature, x = execution.Signature(("x",), ("y",)), np.arange(4, dtype=np.float32)
for now in (x, x + 1):
    print([f.message for f in execution.touched(signature, {"x": jax.device_put(now)}, {"x": x})])
"""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.splitlines() == ["[]", str(["'x' is not donated, but the run changed it"])]


def test_a_program_that_the_route_cannot_take_is_skipped(recorded, rewrite):
    lowered = recorded.golden("m/dense").lowered
    # An opcode that this jaxlib does not know, as a later TensorFlow might bring.
    rewrite("m/dense", lowered=replace(lowered, module=lowered.module.replace(b"tanh", b"tanx")))
    run = recorded.run("check", "m/dense", "m/nan", *PJRT)
    assert (run.code, run.statuses) == (0, {"m/dense": "skip", "m/nan": "pass"})
    assert "cannot be converted to StableHLO" in run.result("dense")["reason"]
    assert recorded.run("check", "m/dense", *PJRT).code == 2


def test_what_xla_refuses_is_a_compile_error(project):
    project.cases("""
        @xg.case
        def qr():
            return xg.Program(lambda m: tf.abs(tf.linalg.qr(m)[1]), [xg.normal((2, 2))])
    """)
    project.write(
        "pyproject.toml", '[tool.xla-golden.configs.bare]\ndisable-passes = ["qr_expander"]\n'
    )
    project.run("record")
    run = project.run("check", *PJRT, "--config", "bare")
    assert (run.code, run.kinds()) == (1, {"compile-error"}), run.text


def test_the_loader_compiles_nothing_and_its_death_is_a_crash(recorded, tmp_path):
    def check(statement):
        (tmp_path / "sitecustomize.py").write_text(
            f"import os, sys\nif 'pjrt.loader' in ' '.join(sys.orig_argv):\n    {statement}\n"
        )
        return recorded.spawn(
            "check",
            "m/step",
            "--platform=aot-cpu",
            PYTHONPATH=str(tmp_path),
            PYTHONDONTWRITEBYTECODE="1",
        )

    disarmed = check(
        "sys.modules['tensorflow'] = None; from jaxlib._jax import Client; "
        "del Client.compile, Client.compile_and_load"
    )
    assert disarmed.statuses == {"m/step": "pass"}, disarmed.text
    assert "the loader died of SIGKILL" in check("os.kill(os.getpid(), 9)").message("crash")


@pytest.mark.parametrize("platform", ["gpu", "pjrt-gpu"])
def test_an_absent_gpu_is_never_replaced_by_the_cpu(recorded, platform):
    run = recorded.spawn("check", "--platform", platform, CUDA_VISIBLE_DEVICES="-1")
    assert (run.code, run.results) == (2, [])
    assert f"Platform '{platform}' is not available" in run.text


def test_a_card_names_its_target_and_precision():
    assert slug("NVIDIA H100 80GB HBM3") == "h100-80gb-hbm3"
    assert slug("TPU v5 lite") == "tpu-v5-lite"
    assert [gpu_precision(major) for major in (7, 8, 9)] == ["full", "tf32", "tf32"]


def test_the_one_result_in_a_tuple_can_take_a_donated_buffer(project):
    project.write(
        "models/one.hlo",
        """HloModule m, input_output_alias={ {0}: (0, {}, may-alias) }
        ENTRY main {
          x = f32[4] parameter(0)
          y = f32[4] negate(x)
          ROOT result = (f32[4]) tuple(y)
        }""",
    )
    project.cases("""
        @xg.case
        def one():
            return xg.from_hlo(__file__.replace("m.py", "one.hlo"))
    """)
    assert project.run("record", "--platform", "cpu", *PJRT).code == 0
