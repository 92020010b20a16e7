import re

import pytest
from harness import CPU_HLO

from xla_golden.cases.settings import BUILT_IN_CONFIGS
from xla_golden.cases.settings_file import load_settings
from xla_golden.errors import UsageError

PJRT = ("--platform", "pjrt-cpu")


def settings(project, text):
    project.write("pyproject.toml", f"[tool.xla-golden]\n{text}\n")


def test_xla_takes_every_built_in_config(recorded):
    run = recorded.run("check", "m/dense", *PJRT, *(f"--config={n}" for n in BUILT_IN_CONFIGS))
    assert {r["config"]: r["status"] for r in run.results} == dict.fromkeys(
        BUILT_IN_CONFIGS, "pass"
    )


def test_outputs_are_checked_under_a_config_that_keeps_no_snapshot(recorded):
    before = recorded.files()
    run = recorded.run("record", "m/nan", "--config", "fast-math")
    assert (run.code, run.kinds(), run.kinds(severity="warning")) == (1, {"outputs"}, set())
    assert recorded.files() == before


def test_a_listed_config_keeps_its_own_snapshot(recorded):
    settings(
        recorded,
        'snapshot-configs = ["default", "plain"]\nconfigs.plain = { disable-passes = ["fusion"] }',
    )
    name = f"m/step/{CPU_HLO.replace('.hlo', '.plain.hlo')}"
    before = recorded.files()
    assert recorded.run("record", "m/step", "--config", "plain").code == 0
    after = recorded.files()
    assert after.keys() - before.keys() == {name}
    assert after[name] != before[f"m/step/{CPU_HLO}"] == after[f"m/step/{CPU_HLO}"]
    recorded.edit('["fusion"]', '["cse"]', "pyproject.toml")
    assert recorded.run("check", "m/step", "--config", "plain").kinds() == {"optimized-hlo"}


@pytest.mark.parametrize("platform", ["cpu", "pjrt-cpu"])
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('disable-passes = ["cse", "algsmp"]', "pass 'algsmp', which .* Did you mean 'algsimp'"),
        ('flags = ["--xla_disable_hlo_passes=algsmp"]', "Did you mean 'algsimp'"),
        ('flags = ["--xla_cpu_enable_fast_maths=true"]', "Unknown flag.*fast_maths"),
    ],
)
def test_a_misspelled_flag_or_pass_is_an_error(recorded, platform, config, words):
    settings(recorded, f"configs.typo = {{ {config} }}")
    run = recorded.run("check", "--config", "typo", "--platform", platform)
    assert run.code == 2 and re.search(words, run.text), run.text


def test_the_users_flags_are_honoured_and_reported(recorded):
    recorded.write("flags.txt", "--xla_cpu_enable_fast_math=true\n")
    for given in ("--xla_cpu_enable_fast_math=true", str(recorded.root / "flags.txt")):
        run = recorded.run("check", "m/nan", "--config", "O2", XLA_FLAGS=given)
        assert run.kinds() == {"outputs"}
        assert f"XLA_FLAGS={given}" in run.result()["notes"]
    run = recorded.run("check", *PJRT, XLA_FLAGS="--xla_disable_hlo_passes=algsmp")
    assert run.code == 2 and "XLA_FLAGS names the pass 'algsmp'" in run.text


def test_a_config_must_exist_and_mean_something(recorded):
    assert "Did you mean 'fast-math'?" in recorded.run("check", "--config", "fastmath").text
    run = recorded.run("check", "--platform", "interpreter", "--config", "O0")
    assert run.code == 2 and "takes no compiler settings" in run.text


@pytest.mark.parametrize(
    ("limit", "meant"), [('platforms="pjrt_cpu"', "pjrt-cpu"), ('configs="fastmath"', "fast-math")]
)
def test_a_misspelled_limit_of_a_known_fault_is_an_error(recorded, limit, meant):
    recorded.edit('tags=["dense"]', f'known=xg.Known("outputs", "why", {limit})')
    run = recorded.run("check", "m/dense")
    assert run.kinds() == {"bad-case"} and f"Did you mean '{meant}'?" in run.text


def test_a_config_becomes_flags(project):
    settings(
        project,
        """
        [tool.xla-golden.configs.all]
        optimization-level = 1
        fast-math = false
        strict-min-max = true
        max-isa = "sse4.2"
        disable-passes = ["cse", "post scatter"]
        flags = ["--xla_a", "--xla_b='c d'"]
        """,
    )
    assert load_settings(project.root).configs["all"].flags == (
        "--xla_backend_optimization_level=1",
        "--xla_cpu_enable_fast_math=false",
        "--xla_cpu_enable_fast_min_max=false",
        "--xla_gpu_enable_fast_min_max=false",
        "--xla_cpu_max_isa=SSE4_2",
        "--xla_disable_hlo_passes='cse,post scatter'",
        "--xla_a",
        "--xla_b='c d'",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("configs.a = { optimization-level = 4 }", "must be 0, 1, 2 or 3"),
        ("configs.a = { optimization-level = true }", "must be 0, 1, 2 or 3"),
        ("configs.a = { fastmath = true }", "Did you mean 'fast-math'"),
        ('configs.a = { max-isa = "AVX3" }', "must be one of SSE4_2"),
        ('configs.a = { flags = ["xla_cpu_enable_fast_math=true"] }', "one flag in each string"),
        ('configs.a = { flags = ["--xla_a 1"] }', "one flag in each string"),
        ('configs.a = { disable-passes = [""] }', "names of passes"),
        ("configs.a = 1", r"configs\.a\] must be a table"),
        ("configs.o1 = {}", "such a config already"),
        ('configs."../a" = {}', "letters, digits"),
        ('snapshot-configs = ["defualt"]', "Did you mean 'default'"),
        ('offline.a = { gpu = "h100", tpu = "v5e:2x2" }', "give either"),
    ],
)
def test_bad_settings_are_named(project, text, words):
    settings(project, text)
    with pytest.raises(UsageError, match=words):
        load_settings(project.root)
