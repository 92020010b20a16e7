import re

import numpy as np
import pytest
from harness import CPU_HLO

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


FORMS = {
    "line_ends": f"// a comment\n{HLO}".replace("\n", "\r").encode(),
    "comments": HLO.replace("ENTRY", '// func.func constant({...}) parameter("x")\nENTRY').encode(),
    "latin_1": f"// caf\xe9\n{HLO}".encode("latin-1"),
    "byte_order_mark": HLO.encode("utf-8-sig"),
    "one_line": " ".join(STABLEHLO.split()).encode(),
    "comment_after_brace": STABLEHLO.replace('"y"}) {', '"y"}) { // {').encode(),
    "not_main": STABLEHLO.replace("@main", "@scale").encode(),
    "collective": STABLEHLO.replace(
        "return %y",
        """%z = "stablehlo.all_gather"(%y) {
        all_gather_dim = 0 : i64, replica_groups = dense<0> : tensor<1x1xi64>
        } : (tensor<2xf32>) -> tensor<2xf32>  return %z""",
    ).encode(),
    "only_function_with_a_tuple": b"""func.func @f(%x: tensor<2xf32>) -> tuple<tensor<2xf32>> {
        %c = stablehlo.constant dense<[0.0, 3.0]> : tensor<2xf32>
        %y = stablehlo.multiply %x, %c : tensor<2xf32>
        %t = stablehlo.tuple %y : tuple<tensor<2xf32>>  return %t : tuple<tensor<2xf32>> }""",
    "mhlo": STABLEHLO.replace("stablehlo.", "mhlo.").encode(),
}


def test_the_parsers_say_what_a_file_is(project):
    from jaxlib.mlir.dialects import stablehlo
    from tensorflow.python import _pywrap_mlir

    project.write("models/text", STABLEHLO)
    portable = stablehlo.serialize_portable_artifact_str(STABLEHLO, "1.0.0")
    _pywrap_mlir.ExperimentalWriteBytecode(str(project.root / "models/bytecode"), STABLEHLO)
    for name, content in {**FORMS, "portable": portable}.items():
        (project.root / "models" / name).write_bytes(content)
    names = [*FORMS, "portable", "bytecode"]
    project.cases(
        f"@xg.case(params={names})\ndef f(name): return xg.from_hlo(name, [np.ones(2, 'f')])"
    )
    run = project.run("record")
    assert list(run.statuses.values()) == ["pass"] * len(names), run.text
    for name in names:
        assert project.golden(f"m/f-{name}").outputs["output"].tolist() == [0, 3]


def recorded_module(project, text, arguments=""):
    project.write("models/module.txt", text)
    project.cases(f"@xg.case\ndef f():\n    return xg.from_hlo('module.txt', {arguments})")
    run = project.run("record")
    assert (run.code, run.result()["findings"]) == (0, []), run.text
    return project.golden("m/f")


def test_tuples_tokens_and_collectives_on_one_device(project):
    text = """
        HloModule m, input_output_alias={ {0,1}: (0, {1,0}, must-alias) }
        add { a = f32[] parameter(0)
          b = f32[] parameter(1)
          ROOT c = f32[] add(a, b) }
        ENTRY e {
          p = (f32[2], (f32[2], token[])) parameter(0)
          sized = f32[<=3] parameter(1)
          x = f32[2] get-tuple-element(p), index=0
          inner = (f32[2], token[]) get-tuple-element(p), index=1
          y = f32[2] get-tuple-element(inner), index=0
          t = token[] get-tuple-element(inner), index=1
          summed = f32[2] all-reduce(x), replica_groups={{0}}, to_apply=add
          gathered = f32[2] all-gather(y), replica_groups={}, dimensions={0}
          id = u32[] replica-id()
          scalar = f32[] convert(id)
          offset = f32[2] broadcast(scalar), dimensions={}
          z = f32[2] add(gathered, offset)
          product = f32[2] multiply(z, summed)
          pair = (f32[2], f32[2]) tuple(summed, product)
          negated = f32[<=3] negate(sized)
          ROOT all = ((f32[2], f32[2]), token[], f32[<=3]) tuple(pair, t, negated)
        }"""
    golden = recorded_module(project, text, "[[np.float32([2, 3]), None]]")
    inputs, outputs = golden.data.inputs, golden.outputs
    assert list(inputs) == ["input.0.0", "input.0.1.0", "input.1"]
    assert list(outputs) == ["output.0.0", "output.0.1", "output.2"]
    assert (outputs["output.0.1"] == inputs["input.0.1.0"] * np.float32([2, 3])).all()
    assert (outputs["output.2"] == -inputs["input.1"]).all()
    assert golden.lowered.aliases == {"output.0.1": "input.0.1.0"}


def test_stablehlo_with_arrays_of_four_bits(project):
    text = """func.func @flipped(%x: tensor<16xi4>) -> tensor<16xi4> {
        %y = stablehlo.not %x : tensor<16xi4>  return %y : tensor<16xi4> }"""
    golden = recorded_module(project, text)
    assert (
        golden.outputs["output"].astype(int) == ~golden.data.inputs["input.0"].astype(int)
    ).all()


def test_entry_layouts_are_honoured(project):
    text = """
        HloModule m, entry_computation_layout={(f32[2,3]{0,1})->f32[2,3]{0,1}}
        ENTRY e {
          x = f32[2,3]{0,1} parameter(0)
          c = f32[2,3]{0,1} constant({{0, 10, 20}, {30, 40, 50}})
          ROOT y = f32[2,3]{0,1} add(x, c)
        }"""
    golden = recorded_module(project, text, "[np.arange(6, dtype='f').reshape(2, 3)]")
    assert golden.outputs["output"].tolist() == [[0, 11, 22], [33, 44, 55]]
    compiled = (project.goldens / "m/f" / CPU_HLO).read_text()
    assert "f32[2,3]{0,1} parameter" in compiled
    assert re.search(r"ROOT \S+ = f32\[2,3\]\{0,1\} fusion", compiled)
    assert project.run("check", "--platform", "pjrt-cpu").result()["status"] == "pass"


def test_so_are_those_of_stablehlo(project):
    text = """
        func.func @main(%x: tensor<2x3xf32> {mhlo.layout_mode = "{0,1}"},
                        %y: tensor<2x3xf32> {mhlo.layout_mode = "default"})
            -> (tensor<2x3xf32>, tensor<2x3xf32> {mhlo.layout_mode = "{0,1}"}) {
          %sum = stablehlo.add %x, %y : tensor<2x3xf32>
          %difference = stablehlo.subtract %x, %y : tensor<2x3xf32>
          return %sum, %difference : tensor<2x3xf32>, tensor<2x3xf32>
        }"""
    golden = recorded_module(
        project, text, "[np.arange(6, dtype='f').reshape(2, 3), np.ones((2, 3), 'f')]"
    )
    assert golden.outputs["output.1"].tolist() == [[-1, 0, 1], [2, 3, 4]]
    compiled = (project.goldens / "m/f" / CPU_HLO).read_text()
    assert compiled.count("{0,1} parameter") == compiled.count("{1,0} parameter") == 1
    assert re.findall(r"RESULT \S+ = f32\[2,3\](\S+)", compiled) == ["{1,0}", "{0,1}"]


DONATING = """
    func.func @main(%x: tensor<2xf32> {{{donation}}}, %y: tensor<2xf32>) -> tensor<2xf32> {{
      %difference = stablehlo.subtract %x, %y : tensor<2xf32>
      return %difference : tensor<2xf32>
    }}"""
NESTED = "[{'x': np.float32([5, 7]), 'y': np.float32([1, 2])}]"


@pytest.mark.parametrize("size", ["<2x", "<?x"])
@pytest.mark.parametrize("donation", ["tf.aliasing_output = 0 : i32", "jax.buffer_donor = true"])
def test_a_lost_donation_in_stablehlo_fails(project, donation, size):
    text = DONATING.replace("<2x", size)
    golden = recorded_module(project, text.format(donation=donation), NESTED)
    assert golden.outputs["output"].tolist() == [4, 5]
    project.write("models/module.txt", text.format(donation=""))
    run = project.run("check")
    assert run.code == 1 and "`input.0` is no longer donated" in run.text, run.text


def test_an_export_keeps_its_donation_beside_an_unused_argument_and_a_platform_index(project):
    project.cases("""
        import jax, tempfile

        @xg.case
        def f():
            fn = jax.jit(lambda unused, x, y: (x.sum(), x - y), donate_argnums=2)
            x = np.float32([5, 7])
            exported = jax.export.export(fn, platforms=["cpu", "tpu"])(x, x, x)
            with tempfile.NamedTemporaryFile() as file:
                file.write(exported.serialize())
                file.flush()
                return xg.from_hlo(file.name, [x, x, np.float32([1, 2])])
    """)
    run = project.run("record", "--platform", "cpu", "--platform", "pjrt-cpu")
    assert run.code == 0, run.text
    golden = project.golden("m/f")
    assert golden.outputs["output.1"].tolist() == [4, 5]
    assert golden.lowered.aliases == {"output.1": "input.2"}


def test_an_optimized_module_runs_as_it_is(project):
    text = """
        HloModule m, is_scheduled=true
        ENTRY e {
          x = s32[2,3]{0,1} parameter(0)
          once = s32[2,3]{0,1} negate(x)
          twice = s32[2,3]{0,1} negate(once)
          stored = s32[6]{0} bitcast(twice)
          ROOT y = s32[6]{0} copy(stored)
        }"""
    golden = recorded_module(project, text, "[np.arange(6, dtype='i').reshape(2, 3)]")
    assert golden.outputs["output"].tolist() == [0, 3, 1, 4, 2, 5]
    assert (project.goldens / "m/f" / CPU_HLO).read_text().count(" negate(") == 2
    assert project.run("check", "--platform", "pjrt-cpu").result()["status"] == "skip"
    project.edit("reshape(2, 3)]", "reshape(2, 3)], optimized=False")
    assert project.run("record", "--platform", "cpu", "--platform", "pjrt-cpu").code == 0
    assert project.golden("m/f").outputs["output"].tolist() == [0, 3, 1, 4, 2, 5]
    assert " bitcast(" not in (project.goldens / "m/f/lowered.hlo").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(range(256)), "is binary, and no HLO proto"),
        (HLO.encode("utf-16"), "save it as UTF-8"),
        (b"// nothing\n", "has no module"),
        (f"{HLO}// -----\n{HLO}".encode(), "has 2 modules. Pick one with module=0 to 1"),
        (STABLEHLO.replace("multiply", "multiplie").encode(), "invalid StableHLO"),
        (
            HLO.replace(
                "multiply(x, factors)", "collective-permute(x), source_target_pairs={{0,1}}"
            ).encode(),
            "several devices",
        ),
        (b"HloModule m, replica_count=2 ENTRY e { ROOT i = u32[] replica-id() }", "for 2 devices"),
        (
            b"""module attributes {mhlo.num_partitions = 3 : i32} {
            func.func @main() -> tensor<ui32> {
              %i = stablehlo.partition_id : tensor<ui32>  return %i : tensor<ui32> } }""",
            "for 3 devices",
        ),
        (b"func.func @a() { return } func.func @b() { return }", "2 functions, and none is @main"),
        (b"ENTRY e { ROOT x = f8e3m4[2] parameter(0) }", "float8_e3m4, which TensorFlow lacks"),
        (
            b"func.func @f(%x: tensor<?xi4>) -> tensor<?xi4> { return %x : tensor<?xi4> }",
            "no bound",
        ),
        (b"HloModule a\nENTRY e { ROOT x = f32[] parameter(0) }\n" * 2, "Put a `// -----` line"),
        (b"func.func @main(%a: f32) -> f32 { return %a : f32 }", "Write tensor<f32>"),
    ],
    ids=[
        "binary",
        "utf_16",
        "empty",
        "several",
        "stablehlo",
        "devices",
        "replicas",
        "partitions",
        "main",
        "type",
        "unbounded",
        "joined",
        "scalar",
    ],
)
def test_a_file_that_is_no_program_gets_its_reason(project, content, message):
    project.cases(CASE)
    (project.root / "models/module.txt").write_bytes(content)
    assert message in project.run("record").message("bad-case")


def test_bitcasts_written_by_hand_do_not_reach_the_passes(project):
    text = """
        ENTRY e {
          x = u16[2,2] parameter(0)
          bytes = u8[8] bitcast(x)
          wide = u32[2] bitcast(x)
          ROOT both = (u8[8], u32[2]) tuple(bytes, wide)
        }"""
    golden = recorded_module(project, text)
    stored = golden.data.inputs["input.0"].tobytes()
    assert [each.tobytes() for each in golden.outputs.values()] == [stored, stored]
