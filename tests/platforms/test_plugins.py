"""Real PJRT plugins: OpenXLA's for the CPU, and JAX's for CUDA with no card."""

import importlib.util
import os
from pathlib import Path

import pytest

from xla_golden.backends import registry
from xla_golden.cases import versions
from xla_golden.cases.settings_file import load_settings
from xla_golden.store.folder import Folder


def library(namespace, pattern):
    spec = importlib.util.find_spec(namespace)
    folders = spec.submodule_search_locations if spec else ()
    found = [path for folder in folders for path in Path(folder).glob(pattern)]
    return found[0] if found else pytest.skip(f"{namespace}/{pattern} is not installed")


def declare(project, entry):
    project.write("pyproject.toml", f"[tool.xla-golden.plugins]\n{entry}\n")


def test_a_plugin_runs_the_goldens(recorded, rewrite):
    (recorded.root / "plugin.so").symlink_to(library("xla_plugins", "xla_cpu_pjrt/*.so"))
    declare(recorded, 'mine = "plugin.so"')
    run = recorded.run("record", "--platform", "pjrt-mine", cwd="models")
    assert run.statuses == dict.fromkeys(["m/dense", "m/nan", "m/step"], "pass")
    snapshot = Folder(recorded.goldens / "m/dense").snapshot(f"pjrt-mine-{os.uname().machine}.hlo")
    assert snapshot.notes["compiler"] == "plugin plugin.so"

    outputs = recorded.golden("m/step").outputs
    rewrite("m/step", outputs={**outputs, "total": outputs["total"] + 1})
    run = recorded.run("check", "--platform", "pjrt-mine", "--config", "fast-math")
    assert run.statuses == {"m/dense": "pass", "m/nan": "fail", "m/step": "fail"}
    assert run.kinds("nan") == run.kinds("step") == {"outputs"}


def test_an_element_without_a_bound_at_the_plugins_precision_fails(recorded, rewrite):
    plugin = library("xla_plugins", "xla_cpu_pjrt/*.so")
    declare(recorded, f'mine = {{ library = "{plugin}", precision = "bfloat16" }}')
    budgets = recorded.golden("m/dense").budgets
    budgets.limits["bfloat16"]["output"][0, 0] = float("inf")
    rewrite("m/dense", budgets=budgets)
    assert recorded.run("check", "m/dense", "--platform", "pjrt-mine").kinds() == {"weak-golden"}


def test_a_plugin_compiles_for_a_card_that_is_not_there(recorded):
    cuda = library("jax_plugins", "xla_cuda*/xla_cuda_plugin.so")
    declare(recorded, f'mine = {{ library = "{cuda}", gpu = "l4" }}')
    run = recorded.run("record", "m/dense", "--platform", "pjrt-mine")
    assert (run.code, run.statuses) == (0, {"m/dense": "compiled"})
    assert "kind=k" in Folder(recorded.goldens / "m/dense").snapshot("pjrt-mine-l4.hlo").body


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('mine = "absent.so"', "there is no file"),
        ('mine = "pyproject.toml"', "Failed to open"),
        ('CPU = "plugin.so"', "there is a platform 'pjrt-CPU' already"),
        ("mine = 3", "'library' must be a string"),
        ('mine = { gpu = "h100" }', "name its shared library"),
        ('mine = { library = "x", gpu = "l4", tpu = "v5e:2x2" }', "give either"),
        ('mine = { library = "x", precision = "half" }', "'precision' must be"),
        ('mine = { library = "x", options = { a = { b = 1 } } }', "'options' must be"),
    ],
)
def test_a_plugin_that_cannot_start_stops_the_run(recorded, entry, words):
    declare(recorded, entry)
    run = recorded.run("check", "--platform", "pjrt-mine")
    assert run.code == 2 and words in run.text


def test_a_rebuilt_plugin_is_another_platform(project, monkeypatch):
    monkeypatch.setenv("BUILD", "out")
    declare(project, 'mine = "$BUILD/plugin.so"')
    project.write("out/plugin.so", "one")
    before = registry.platform_named("pjrt-mine", load_settings(project.root))
    assert registry.platform_named("pjrt-mine", load_settings(project.root)) == before
    project.write("out/plugin.so", "another")
    assert registry.platform_named("pjrt-mine", load_settings(project.root)) != before


@pytest.mark.parametrize("limit", ["<2.20", ">=0.1", "jaxlib<0.11"])
def test_a_fault_known_of_some_versions_excuses_no_plugin(limit):
    assert not versions.contains(limit, "plugin xla_cuda_12.so")


def test_a_plugin_is_sent_none_of_jaxlibs_defaults():
    from xla_golden.backends.pjrt import private

    default = b"./cuda_sdk_lib"  # of --xla_gpu_cuda_data_dir
    assert default in private.jax_options().SerializeAsString()
    assert default not in private.plugin_options().SerializeAsString()
