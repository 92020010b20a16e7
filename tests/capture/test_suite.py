"""`capture` on a pytest suite: ids, edits, partial runs and declarations."""

import re

import jax
import pytest

from xla_golden.capturing import lookalikes, places
from xla_golden.numerics.generate import generate

LIBRARY = """
import jax
import jax.numpy as jnp
import numpy as np

DECAY = 0.9

@jax.jit
def update(state, x):
    return DECAY * state + jnp.tanh(x) * np.float32([1, 2, 4])

@jax.jit
def norm(x):
    return x / jnp.sqrt((x * x).sum() + 1e-6)

@jax.jit
def tiny(x):
    return x + 1
"""
TESTS = """
import jax
import numpy as np
import pytest
from library import norm, tiny, update

def draw(*shape):
    return np.random.default_rng().normal(size=shape).astype("float32")

def test_a():
    state = np.zeros(3, "float32")
    for _ in range(5):
        state = update(state, draw(3))
    tiny(jax.random.normal(jax.random.key(0), [3]))

def test_b():
    update(draw(3), draw(3))

class TestNorm:
    @pytest.mark.parametrize("size", [4], ids=["a b"])
    def test_sizes(self, size):
        norm(draw(size))
        norm(draw(2000))
"""
UPDATE = "unit/test_all/test_a/update"
COMMAND = "--", "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "error"
pytestmark = pytest.mark.usefixtures("plain_environment")


@pytest.fixture(scope="module")
def captured(new_project, plain_environment):
    project = new_project()
    project.write("library.py", LIBRARY)
    project.write("test_all.py", TESTS)
    project.write("pyproject.toml", "# ours\n[project]\nname = 'x'\n")
    project.first = project.run("capture", "unit", "--json", "result.json", *COMMAND)
    assert project.first.code == 0, project.first.text
    return project


@pytest.fixture
def suite(project, captured):
    return project.copy_of(captured)


def norm_id(project):
    return next(each for each in project.first.statuses if each.endswith("/norm"))


def test_a_program_is_one_case_and_the_rest_is_counted(captured):
    norm = norm_id(captured)
    assert norm.startswith("unit/test_all/TestNorm/test_sizes-a_b_")
    assert captured.first.statuses == dict.fromkeys([UPDATE, norm, f"{norm}-2"], "pass")
    assert "Left out 1: they have fewer than 4 ops" in captured.first.text
    assert "JAX's own functions" in captured.first.text
    assert (captured.root / "pyproject.toml").read_text().startswith("# ours\n[project]")


def test_only_small_inputs_are_real_and_they_are_from_a_later_call(captured):
    assert captured.golden(UPDATE).data.inputs["input.0"].all()
    large = captured.golden(f"{norm_id(captured)}-2").data.inputs["input.0"]
    assert (large == generate(lookalikes.like(large, "input.0"))).all()


def test_another_order_and_xdist_change_no_file(suite):
    before = suite.files(), (suite.root / "pyproject.toml").read_bytes()
    suite.edit(
        "norm(draw(size))\n        norm(draw(2000))",
        "norm(draw(2000)), norm(draw(size))",
        "test_all.py",
    )
    suite.write("conftest.py", "def pytest_collection_modifyitems(items): items.reverse()")
    run = suite.run("capture", "unit", *COMMAND, PYTEST_ADDOPTS="-n 2")
    assert run.code == 0, run.text
    assert (suite.files(), (suite.root / "pyproject.toml").read_bytes()) == before


def test_an_edit_is_a_changed_case_and_a_new_program_has_no_golden(suite, captured):
    suite.edit("[1, 2, 4]", "[1, 2, 4.01]", "library.py")
    suite.edit("x / jnp.sqrt((x * x).sum() + 1e-6)", "x * 2", "library.py")  # now a small one
    suite.edit("x + 1", "jnp.sin(x + 1) * x / 3", "library.py")
    run = suite.run("check", "--hlo=off")
    norm = norm_id(captured)
    kinds = [run.kinds(case.partition("/")[2]) for case in (UPDATE, norm, f"{norm}-2")]
    assert (kinds, run.kinds("tiny"), len(run.results)) == (
        [{"outputs"}] * 3,
        {"missing-golden"},
        4,
    )


def test_a_partial_run_passes_and_prunes_nothing_else(suite, captured):
    before = suite.files()
    run = suite.run("record", "--prune", "unit", PYTEST_ADDOPTS="-k test_b")
    assert run.statuses[UPDATE] == "pass"  # though it is named after the other test
    assert "its test did not run" in run.message("unused-golden", "norm")
    assert (run.code, suite.files()) == (1, before)


def test_a_skipped_subtest_and_an_absent_param_keep_their_goldens(suite):
    before = suite.files()
    suite.edit('ids=["a b"]', 'ids=["other"]', "test_all.py")
    suite.edit("norm(draw(size))\n        norm(draw(2000))", "pass", "test_all.py")
    skipping = "def test_a(subtests):\n    with subtests.test(): pytest.skip()\n    return"
    suite.edit("def test_a():", skipping, "test_all.py")
    suite.edit("update(draw(3), draw(3))", "norm(draw(9))", "test_all.py")
    assert suite.run("record", "--prune").code == 1 and suite.files().keys() > before.keys()


def test_a_failed_command_fails_and_prunes_nothing(suite):
    before = suite.files()
    suite.edit("norm(draw(size))", "assert not size", "test_all.py")
    run = suite.run("check")
    assert (run.statuses[UPDATE], run.statuses["unit"]) == ("pass", "fail")
    assert "the command failed" in run.message("unused-golden", "norm")
    assert "assert not 4" in run.text
    assert (suite.run("record", "--prune").code, suite.files()) == (2, before)


def test_prune_removes_what_a_test_that_passed_or_is_gone_no_longer_runs(suite, captured):
    suite.edit("        norm(draw(2000))\n", "", "test_all.py")
    suite.edit("def test_a():", "def test_c():", "test_all.py")
    assert suite.run("record", "--prune").code == 0
    left = {name.rpartition("/")[0] for name in suite.files()}
    assert left == {"unit", "unit/test_all/test_b/update", norm_id(captured)}
    shared = ["test_all/test_c/update -> unit/test_all/test_b/update"]
    assert (suite.goldens / "unit/shared.txt").read_text().splitlines()[1:] == shared


SHARERS = """
import os, random
import jax, jax.numpy as jnp, pytest

EDITED = "EDITED" in os.environ
X = jnp.linspace(0.1, 1, 8)
apply = jax.jit(lambda x, trains: jnp.sin(x) * (2 if trains else 3) + x * x, static_argnums=1)

def test_a_private(): apply(X, True)
def test_b_eval(): apply(X, False)
def test_b_train(): apply(X, True)
def test_turns(): apply(X, EDITED)
def test_drops_one(): apply(X, True), apply(X, EDITED)
def test_swaps(): apply(X, EDITED), apply(X, not EDITED)
def test_stops(): jnp.tanh(X) if EDITED else apply(X, True)
def test_stays(): apply(X, True), apply(X, False)

@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey], ids=["typed", "raw"])
def test_new_key(make):
    key = make(random.getrandbits(31))
    jax.jit(lambda x: x * jax.random.normal(key, x.shape))(X)

if not EDITED:
    def test_optional(): jax.jit(lambda x: jnp.cos(x) * x + x * 3)(X)

for scale in (2, 5)[:: -1 if EDITED else 1]:
    class Tests:
        @pytest.fixture(scope="class")
        @classmethod
        def model(cls, scale=scale): jax.jit(lambda x: jnp.exp(x * scale) * x - x)(X)
        def test_it(self, model): pass
    globals()[f"Test{scale}"] = Tests
del Tests
"""


def test_each_test_that_shares_a_program_is_held_to_it_and_nothing_else_fails(project):
    project.write("test_all.py", SHARERS)
    excluded = '[tool.xla-golden.captures.unit]\nexclude = ["unit/test_all/test_a_private"]\n'
    project.write("pyproject.toml", excluded)
    run = project.run("capture", "unit", "-v", *COMMAND)
    assert run.code == 0 and "added    unit/shared.txt" in run.text, run.text
    before = project.files()
    assert b"private" not in before["unit/shared.txt"] + str(list(before)).encode()
    run = project.run("check", EDITED="1")
    failed = {case for case, status in run.statuses.items() if status != "pass"}
    assert failed == {"unit", "unit/test_all/test_optional/lambda"}, run.text
    (error,) = next(each["findings"] for each in run.results if each["case"] == "unit")
    changed = re.findall(r"test_all/(\w+)/lambda runs", error["message"])
    assert changed == ["test_drops_one", "test_stops", "test_swaps", "test_turns"]
    project.run("record", "--prune", "unit/test_all/test_optional", EDITED="1")
    assert project.files() == before


def test_a_command_that_compiles_nothing_prunes_nothing(suite):
    before = suite.files()
    assert (suite.run("record", "--prune", JAX_DISABLE_JIT="1").code, suite.files()) == (2, before)


def test_a_lost_list_of_shared_programs_fails_until_pytest_records_it(suite):
    before = suite.files()
    (suite.goldens / "unit/shared.txt").unlink()
    suite.edit("update(draw(3), draw(3))", "jax.jit(abs)(draw(3))", "test_all.py")
    run = suite.run("check", UPDATE)
    assert run.code == 1 and "shared.txt is missing" in run.text
    suite.edit("jax.jit(abs)(draw(3))", "update(draw(3), draw(3))", "test_all.py")
    assert suite.pytest("--snapshot-update", "-k", "command").code == 0
    assert suite.files() == before


def test_running_only_the_last_failures_prunes_nothing(suite):
    before = suite.files()
    suite.write(".pytest_cache/v/cache/lastfailed", '{"test_other.py::test_d": true}')
    suite.write("test_other.py", "from test_all import draw, norm\ndef test_d(): norm(draw(9))")
    suite.edit('"-p", "no:cacheprovider"', '"--lf"', "pyproject.toml")
    assert suite.run("record", "--prune").code == 1 and suite.files().keys() > before.keys()


def test_a_token_among_the_params_is_in_no_id():
    assert "abc" not in places.folder_name("test_login[me-hf_abcdefghijklmnopqrstuvwxyz]")


def test_the_settings_declare_and_exclude(suite):
    with (suite.root / "pyproject.toml").open("a") as file:
        file.write(
            'exclude = ["*/norm-2"]\n[tool.xla-golden.captures.unit.cases."*/update"]\n'
            'tags = "core"\nknown = { kind = "outputs", reason = "why" }\n'
            '[tool.xla-golden.captures.unit.cases."unit/nosuch"]\nweak = "why"\n'
        )
    run = suite.run("check")
    assert (run.kinds("update"), run.kinds("norm-2")) == ({"fixed"}, {"unused-golden"})
    assert "name 'unit/nosuch', and there is none" in run.text


def test_a_replay_and_other_cases_run_no_command(suite):
    suite.write("test_all.py", "raise SystemExit(3)")
    assert suite.run("check", "--platform", "pjrt-cpu").code == 0
    suite.jax_cases("@xg.case\ndef f(): return xg.Program(jax.jit(abs), [xg.normal(3)])")
    assert suite.run("list", "m/").code == 0


def test_pytest_runs_the_captured_cases(suite):
    suite.edit("DECAY = 0.9", "DECAY = 0.8", "library.py")
    suite.edit("x + 1", "jnp.sin(x + 1) * x / 3", "library.py")
    run = suite.pytest("-q")
    assert "2 failed, 5 passed" in run.text, run.text
    assert "unit/test_all/test_a/tiny: there is no golden" in run.text


def test_every_setting_of_jaxs_that_is_a_flag_is_kept_and_a_path_is_not(project):
    """`make test-newest` runs it too."""
    script = """
        import os, sys, jax, numpy as np
        os.environ["XLA_FLAGS"] = " ".join(sys.argv[1:])
        jax.config.update("jax_compilation_cache_dir", "cache")
        jax.config.update("jax_compiler_enable_remat_pass", False)
        if hasattr(jax.config, "jax_cpu_flush_subnormals"):
            jax.config.update("jax_cpu_flush_subnormals", False)
        jax.jit(lambda x: jax.numpy.sin(x * 2) * x + 1)(np.float32([1, 2, 3]))
    """
    project.write("run.py", script)
    assert project.run("capture", "s", "--", "python", "run.py").code == 0
    newer = ["--xla_cpu_ftz=false"] * hasattr(jax.config, "jax_cpu_flush_subnormals")
    flags = project.golden("s/lambda").declarations.flags
    assert flags == (*newer, "--xla_disable_hlo_passes=rematerialization")
    project.edit(
        '"run.py"', '"run.py", "--xla_gpu_load_autotune_results_from=a/b"', "pyproject.toml"
    )
    run = project.run("check")
    assert "--xla_gpu_load_autotune_results_from has a path" in run.message(
        "unused-golden", "lambda"
    )


def test_an_array_that_is_drawn_anew_in_each_run_is_named_as_a_cause(suite):
    suite.edit("np.float32([1, 2, 4])", "np.random.default_rng().random(3, 'f')", "library.py")
    assert 'write constants = "data" under' in suite.run("check", UPDATE).text


def test_explain_and_a_mesh_work_on_a_captured_case(suite):
    on_a_mesh = suite.run("record", UPDATE, "--platform", "pjrt-cpu", "--config", "mesh-4")
    assert on_a_mesh.code == 0 and "it was partitioned with" in str(on_a_mesh.results)
    suite.edit("jnp.tanh(x)", "jnp.sin(x)", "library.py")
    assert suite.run("explain", UPDATE).result()["explanation"]["source"] == "library.py:10"


SOLVERS = """
import equinox as eqx, jax, jax.numpy as jnp, numpy as np
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
A = np.float32([[3, 1], [-1, 2]])

def guarded(method):
    return jax.jit(lambda a: method(eqx.error_if(a, a[0, 0] > 9, "large")))(A)

def test_values(): guarded(jnp.linalg.svdvals)
def test_product(): guarded(lambda a: jax.scipy.linalg.qr_multiply(a, a)[0])
def test_general(): guarded(jnp.linalg.eigvals)
"""


def test_lapack_works_beside_a_guard_and_under_strict_promotion(project):
    project.write("test_all.py", SOLVERS)
    run = project.run("capture", "unit", "--json", "result.json", *COMMAND[:7])
    kinds = {e["case"].split("/")[2]: [f["kind"] for f in e["findings"]] for e in run.results}
    assert kinds == {"test_general": ["no-reference"], "test_product": [], "test_values": []}
