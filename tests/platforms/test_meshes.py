"""Programs on several devices: `mesh-N`, shardings of their own, and their reference."""

import shutil

import numpy as np
import pytest
from harness import REPO

from xla_golden import hlo
from xla_golden.protos.tiles import Tiling

CASES = """
    import jax
    import jax.numpy as jnp
    import numpy as np
    import xla_golden as xg

    def mesh():
        return jax.sharding.Mesh(np.reshape(jax.devices()[:4], (2, 2)), ["x", "y"])

    @xg.case
    def right():
        inputs = [xg.normal((5, 6), "bfloat16"), xg.normal((6, 3), "bfloat16")]
        run = jax.jit(lambda x, y, key: (x @ y, jax.random.clone(key)))
        return xg.Program(run, [*inputs, jax.random.key(0)])

    @xg.case
    def scalar():
        return xg.Program(jax.jit(lambda x, unused: x * x, keep_unused=True), [2.0, xg.normal(8)])

    @xg.case
    def wrong():
        def pooled(x):
            return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (2,), (1,), [(0, 1)]).sum()

        return xg.Program(jax.jit(jax.grad(pooled)), [np.arange(-8.0, 0)])

    @xg.case
    def own():
        split = jax.NamedSharding(mesh(), jax.P("x", "y"))
        run = jax.jit(lambda x: jnp.tanh(x), in_shardings=split, out_shardings=split)
        return xg.Program(run, [xg.normal((4, 6))])

    @xg.case
    def per_device():
        def on_a_device(x):
            # Each row of the mesh loops as often as its own sum says, and takes its own branch.
            total = lambda v: jax.lax.psum(v.sum(), "y")
            grown = jax.lax.while_loop(lambda v: total(v) < 100, lambda v: 2 * v, x)
            return jax.lax.cond(total(x) > 5, lambda v: v + total(v), jnp.negative, grown)

        whole = jax.P("x", "y")
        run = jax.shard_map(on_a_device, mesh=mesh(), in_specs=whole, out_specs=whole)
        return xg.Program(jax.jit(run), [np.float32([[1, 2], [3, 4]])])
"""
UNEVEN = """
HloModule m

ENTRY e {
  x = f32[5,3] parameter(0), sharding={devices=[2,1]1,0}
  ROOT y = f32[5,3] sine(x), sharding={devices=[1,2]0,1}
}
"""
SUMMED = """
func.func @main(%x: tensor<4xf32> {mhlo.sharding = "{devices=[2]0,1}"}) -> tensor<f32> {
  %y = stablehlo.dot %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return %y : tensor<f32>
}
"""
PER_DEVICE = """
HloModule m

ENTRY e {
  x = f32[2] parameter(0)
  split = f32[2] custom-call(x), custom_call_target="Sharding", sharding={devices=[2]0,1}
  own = f32[1] custom-call(split), custom_call_target="SPMDFullToShardShape", sharding={manual}
  got = f32[1] collective-permute(own), channel_id=1, source_target_pairs={{0,1},{1,0}}
  end = f32[1] custom-call(got), custom_call_target="Sharding", sharding={manual}
  ROOT y = f32[2] custom-call(end), custom_call_target="SPMDShardToFullShape",
    sharding={devices=[2]0,1}
}
"""
MESH = ("--platform", "pjrt-cpu", "--config", "mesh-4")


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.write("models/m.py", CASES)
    run = project.run("record")
    assert set(run.statuses.values()) == {"pass"}, run.text
    return project


def test_a_mesh_finds_the_partitioners_fault_and_no_other(recorded):
    run = recorded.run("check", *MESH)
    assert run.statuses == {
        "m/right": "pass",
        "m/scalar": "skip",
        "m/wrong": "fail",
        "m/own": "pass",
        "m/per_device": "pass",
    }
    assert "nothing to split" in run.result("scalar")["reason"]
    assert "the batch split ('input.0' on axis 0)" in run.message("outputs", "wrong")
    assert "it keeps its own shardings" in run.result("own")["notes"]
    assert recorded.run("check", "m/scalar", *MESH).code == 2


def test_explain_names_the_partitioner(recorded):
    run = recorded.run("explain", "m/wrong", *MESH, "--max-compiles", "16")
    found = run.result()["explanation"]
    assert (found["pass"], bool(found["script"])) == ("spmd-partitioning", True), run.text
    assert not any("interpreter cannot" in each for each in found["caveats"])


def test_the_reference_follows_each_devices_own_loop_and_branch(recorded):
    expected = [[-64, -128], [48 + 112, 64 + 112]]
    np.testing.assert_array_equal(recorded.golden("m/per_device").outputs["output"], expected)


def test_a_new_all_gather_is_shown_and_can_be_limited(recorded, project):
    project.copy_of(recorded).edit(
        "out_shardings=split", "out_shardings=split.update(spec=jax.P())"
    )
    run = project.run("check", "m/own", "--hlo", "off", "--max-growth", "collective-bytes=10")
    assert "bytes in collectives 0 → " in run.message("cost")
    assert project.run("record", "m/own").code == 0
    (snapshot,) = project.goldens.glob("m/own/jax-*.hlo")
    assert "all-gather (" in snapshot.read_text().partition("\n")[0]


@pytest.mark.parametrize("module", [UNEVEN, SUMMED, PER_DEVICE], ids=["hlo", "mlir", "per-device"])
def test_a_modules_shardings_are_kept_or_the_platform_says_so(project, module):
    project.write("models/sharded.txt", module)
    project.cases("""
        @xg.case
        def net():
            return xg.from_hlo("sharded.txt")
    """)
    run = project.run("record", "--platform", "cpu", "--platform", "pjrt-cpu")
    assert [each["status"] for each in run.results] == ["fail", "pass"], run.text
    assert "--platform pjrt-cpu" in run.results[0]["findings"][0]["message"]
    project.write("pyproject.toml", "[tool.xla-golden]\nrequired-targets = []")
    assert project.run("check").result()["status"] == "skip"
    (snapshot,) = project.goldens.glob("m/net/pjrt-cpu-*.hlo")
    assert "collectives=" in snapshot.read_text()


def test_only_a_replay_has_the_config(recorded):
    run = recorded.run("check", "--config", "mesh-2")
    assert (run.code, "--platform pjrt-cpu" in run.text) == (2, True)


def test_tiles_follow_the_order_of_the_devices():
    class Sharding:
        tile_assignment_dimensions, tile_assignment_devices = (2, 1, 2), ()
        iota_reshape_dims, iota_transpose_perm = (2, 2), (1, 0)

    tiling = Tiling.of(Sharding, 2, 4)
    rows = [tiling.view(np.arange(3)[:, None], device).ravel().tolist() for device in range(4)]
    assert rows == [[0, 1], [2], [0, 1], [2]]


def test_bytes_count_each_step_of_a_loop_and_an_asynchronous_collective_once():
    text = """HloModule m
        body {
          p = bf16[3] parameter(0)
          s = (bf16[3], bf16[3]) collective-permute-start(p), source_target_pairs={{0,1}}
          ROOT d = bf16[3] collective-permute-done(s)
        }
        condition {
          p = bf16[3] parameter(0)
          ROOT c = pred[] constant(true)
        }
        ENTRY e {
          x = bf16[3] parameter(0)
          w = bf16[3] while(x), condition=condition, body=body, backend_config={"known_trip_count":{"n":"5"}}
          ROOT g = bf16[6] all-gather(w), dimensions={0}
        }"""  # noqa: E501
    assert str(hlo.traffic(text)) == "1 all-gather (12 bytes), 1 collective-permute (30 bytes)"


def test_a_refusal_on_a_mesh_gets_a_script(project):
    source = (REPO / "models/jax_programs/hunted.py").read_text()
    project.write("models/m.py", source)
    shutil.copy(REPO / "models/_partitioner.py", project.root / "models")
    run = project.run("explain", "m/split_index_vector", "--max-compiles", "2")
    assert run.result()["explanation"]["script"], run.text


def test_a_zero_may_lose_its_sign_and_a_subnormal_its_value_on_several_devices(project):
    project.jax_cases("""
        @xg.case(params={"own": True, "plain": False})
        def f(is_split):
            mesh = jax.sharding.Mesh(np.array(jax.devices()[:4]), ["x"])
            split = {"in_shardings": jax.NamedSharding(mesh, jax.P("x"))} if is_split else {}
            x = np.float32([0, 1e-40, 0, 2])
            pick = jax.jit(lambda x, at: (-x, x[at]), **split)
            return xg.Program(pick, [x, np.int32([1, 3, 3, 3])])
    """)
    assert project.run("record").code == 0
    signed = [project.golden(f"m/f-{name}").budgets.signed_zeros for name in ("own", "plain")]
    assert signed == [(), ("output.0", "output.1")]
    assert project.run("check", "m/f-plain", *MESH).code == 0


def test_a_constraint_that_splits_an_axis_unevenly_is_no_fault(project):
    project.jax_cases("""
        @xg.case
        def f():
            mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ["x"])
            split = jax.NamedSharding(mesh, jax.P("x"))
            total = jax.jit(lambda x: jax.lax.with_sharding_constraint(x * x, split).sum())
            return xg.Program(total, [xg.normal(7)])
    """)
    run = project.run("record")
    assert (run.code, run.kinds()) == (0, set()), run.text
