import numpy as np
import pytest

HLO = """
    HloModule m
    ENTRY main {
      x = f32[2] parameter(0)
      factors = f32[2] constant({-0, 3})
      ROOT y = f32[2] multiply(x, factors)
    }
"""
STABLEHLO = """
    module {
      func.func public @main(%x: tensor<2xf32>) -> (tensor<2xf32> {jax.result_info = "y"}) {
        %factors = stablehlo.constant dense<[-0.0, 3.0]> : tensor<2xf32>
        %y = stablehlo.multiply %x, %factors : tensor<2xf32>
        return %y : tensor<2xf32>
      }
    }
"""
CASE = "@xg.case\ndef imported():\n    return xg.from_hlo('module.txt', [np.float32([1, 2])])"


@pytest.mark.parametrize("text", [HLO, STABLEHLO], ids=["hlo", "stablehlo"])
def test_a_module_is_recorded_and_checked_like_any_case(project, text):
    project.write("models/module.txt", text)
    project.cases(CASE)
    assert project.run("record").code == 0
    assert (
        project.golden("m/imported").outputs["output"].tobytes() == np.float32([-0.0, 6]).tobytes()
    )
    assert project.run("check").result()["findings"] == []
    project.write("models/module.txt", text.replace("multiply", "add"))
    assert project.run("check").kinds() == {"outputs", "lowered-hlo", "optimized-hlo"}


def test_a_proto_and_a_compilers_own_dump(recorded, tmp_path):
    recorded.run("check", XLA_FLAGS=f"--xla_dump_to={tmp_path}")
    paths = [
        str(next(tmp_path.glob(f"*program*before_optimizations{end}")))
        for end in (".txt", ".hlo.pb")
    ]
    recorded.cases(
        f"""
        @xg.case(params=dict(zip(["text", "proto"], {paths})))
        def dump(path):
            return xg.from_hlo(path, [xg.normal((2, 4)), xg.normal((4, 3)), xg.normal(3)])
    """,
        "d",
    )
    assert recorded.run("record", "d").statuses == {"d/dump-text": "pass", "d/dump-proto": "pass"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{-0, 3}", "{...}", "elided constants"),
        ("f32[2] multiply", "f32[3] multiply", "invalid HLO"),
        ("f32", "f64", "takes ['float64[2]'], and from_hlo was given ['float32[2]']"),
    ],
)
def test_what_cannot_be_run_is_refused(project, old, new, message):
    project.write("models/module.txt", HLO.replace(old, new))
    project.cases(CASE)
    assert message in project.run("record").message("bad-case")
