"""What every backend owes its callers, whichever package it is from."""

import functools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from xla_golden import hlo
from xla_golden.backends import registry
from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.settings_file import load_settings
from xla_golden.errors import UsageError

OUTSIDE = Path(__file__).with_name("outside")
NEED_HARDWARE = ("gpu", "pjrt-gpu", "pjrt-tpu")
PLATFORMS = [
    *map(registry.platform_named, registry.names()),
    runpy.run_path(str(OUTSIDE / "outside_platform.py"))["SOUND"],
]


@pytest.fixture(scope="module")
def stepping(new_project):
    project = new_project()
    project.cases("""
        @xg.case
        def step():
            x0 = np.float32([1.5, -0.25, 3.0, 0.5])
            total, scale = tf.Variable(x0 * 2, name="total"), tf.Variable(x0 + 1, name="scale")

            def run(x, m):
                return tf.reduce_sum(total.assign_add(x * scale)), tf.tanh(m @ m) @ m[:, :2]

            return xg.Program(run, [x0, xg.normal((64, 64), stddev=0.1)])
    """)
    assert project.run("record").code == 0
    return project


@pytest.mark.parametrize("platform", PLATFORMS, ids=lambda platform: platform.name)
def test_backend_keeps_the_contract(platform, stepping, shared_pools, offline, monkeypatch):
    monkeypatch.syspath_prepend(OUTSIDE)
    import contract_job

    if platform.name.startswith("offline-"):
        offline(platform.name)
    pool = shared_pools(platform.preload, {**platform.environment, "PYTHONPATH": str(OUTSIDE)}, 300)
    arguments = platform, load_settings(stepping.root), Listing("m/step", Declarations(), "m.py")
    try:
        outcome = pool.run(functools.partial(contract_job.observe, *arguments))
    except UsageError as error:
        assert platform.name in NEED_HARDWARE, error
        assert re.match(f"Platform '{platform.name}' is not available: .*pip install", str(error))
        pytest.skip(f"{platform.name} says rightly that this machine lacks its device")
    assert outcome.death is None, outcome.death
    ((target, runs, arrays, optimized),) = outcome.events
    golden = stepping.golden("m/step")

    assert re.fullmatch(r"\S+ \d\S*(, libtpu \d\S*)?", target.compiler)
    if platform.name in NEED_HARDWARE:
        assert "cpu" not in target.name
    if target.name is None:
        assert optimized is None
    else:
        assert re.fullmatch(r"[\w-]+", target.name)
        assert "multiply" in hlo.review_form(optimized.hlo.text).text
        # The first product must lie somewhere. A TPU may keep it on the chip.
        assert optimized.costs["temp_bytes"] >= 64 * 64 * 4 or "tpu" in platform.name
    assert target.runs != platform.name.startswith("offline-")
    np.testing.assert_equal(arrays, dict(golden.data.arrays))
    if target.runs:
        first, doubled, again = runs
        assert not golden.expected(target.precision).mismatches(first)
        if platform.name.startswith(("pjrt-", "aot-")):  # these watch their buffers
            assert first.faults == ()
        np.testing.assert_equal(dict(again), dict(first))
        x, scale, total = (2 * arrays[name] for name in ("input.0", "scale", "total"))
        np.testing.assert_allclose(doubled["total"], total + x * scale, rtol=1e-6)


def test_another_package_adds_platforms_through_an_entry_point(recorded):
    recorded.write("site/outside-1.0.dist-info/METADATA", "Name: outside\nVersion: 1.0\n")
    recorded.write(
        "site/outside-1.0.dist-info/entry_points.txt",
        """
        [xla_golden.platforms]
        outside = outside_platform:SOUND
        outside-faulty = outside_platform:FAULTY
        misnamed = outside_platform:SOUND
        broken = no_such_module:PLATFORM
        aot-cpu = outside_platform:SOUND
        """,
    )

    def run(command, *platforms):
        options = [f"--platform={name}" for name in platforms]
        return recorded.spawn(
            command, "m/dense", *options, PYTHONPATH=f"{OUTSIDE}:{recorded.root / 'site'}"
        )

    both = run("record", "outside", "outside-faulty")
    statuses = {result["platform"]: result["status"] for result in both.results}
    assert statuses == {"outside": "pass", "outside-faulty": "fail"}
    assert "m/dense/outside.hlo" in recorded.files()
    for name, words in [
        ("misnamed", "must be an xla_golden.backends.base.Platform"),
        ("broken", "Repair or uninstall"),
        ("aot-cpu", "is xla-golden's own"),
    ]:
        refused = run("check", name)
        assert refused.code == 2 and words in refused.text
