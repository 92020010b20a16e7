import json

import pytest
from harness import CPU_HLO

from xla_golden.commands._environments import installed_version

INSTALLED = installed_version("tensorflow")


def test_prints_cases_by_versions_with_hlo_changes_as_warnings(recorded, rewrite):
    recorded.edit("tanh(", "sine(", f"goldens/m/dense/{CPU_HLO}")
    outputs = recorded.golden("m/step").outputs
    rewrite("m/step", outputs={**outputs, "total": outputs["total"] + 1})
    run = recorded.run("matrix", "m/dense", "m/step", "--tensorflow", INSTALLED, "--json", "m.json")
    assert run.code == 1
    assert [line.split() for line in run.text.splitlines() if line.startswith(("case", "m/"))] == [
        ["case", f"cpu@{INSTALLED}"],
        ["m/dense", "pass", "(optimized-hlo)"],
        ["m/step", "fail", "(outputs)"],
    ]
    assert len(json.loads((recorded.root / "m.json").read_text())["results"]) == 2


def test_a_jax_case_is_not_credited_to_tensorflow(recorded):
    recorded.write(
        "models/j.py",
        """
        import jax
        import xla_golden as xg

        @xg.case
        def twice():
            return xg.Program(jax.jit(lambda x: x * 2), [xg.normal((3,))])
        """,
    )
    assert recorded.run("record", "j").code == 0
    jaxlib = installed_version("jaxlib")
    builds = "--tensorflow", "installed,installed"
    run = recorded.run("matrix", "j", "m/dense", *builds)
    compared = recorded.run("compare", "j", "m/dense", *builds)
    alone = recorded.run("matrix", "j", *builds)
    assert [line.split() for line in run.text.splitlines()[:3]] == [
        ["case", f"cpu@jaxlib-{jaxlib}", f"cpu@{INSTALLED}"],
        ["j/twice", "pass", "-"],
        ["m/dense", "-", "pass"],
    ]
    assert f"jaxlib {jaxlib} compiles it on both sides" in compared.text
    assert "The HLO changed in none of 1 case." in compared.text
    assert (alone.code, "compiled none of these cases" in alone.text) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the builds"),
        (["--tensorflow", "dist/tensorflow-2.23.0-py3-none-any.whl"], "There is no wheel"),
        (["--jaxlib", "0.10.2", "--platform", "cpu"], "Use --tensorflow"),
        (["--tensorflow", "2.19"], "versions such as"),
        (["--tensorflow", "2.22.0,"], "versions such as"),
        (["--tensorflow", "2.18.0"], "too old"),
        (["--tensorflow", INSTALLED, "--platform", "pjrt-cpu"], "does not use TensorFlow"),
        (["--tensorflow", INSTALLED, "--config", "O4"], "There is no config 'O4'"),
        (["--tensorflow", INSTALLED], f"Under TensorFlow {INSTALLED}: There is no folder"),
    ],
)
def test_bad_usage_is_refused(project, arguments, words):
    run = project.run("matrix", *arguments)
    assert run.code == 2 and words in run.text
