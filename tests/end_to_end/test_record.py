import getpass
import os
import socket
from dataclasses import replace

import numpy as np
from harness import CPU_HLO, REPO

from xla_golden.store.golden_file import write_golden

OTHER = (
    "\n@xg.case\ndef first():\n    return xg.Program(keras.layers.Dense(2), [xg.normal((1, 2))])\n"
)


def test_recording_twice_from_nothing_gives_the_same_bytes(original, project):
    """In another folder, after another case, in another process, on one core."""
    project.write("models/m.py", (original.root / "models/m.py").read_text() + OTHER)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert project.spawn("record").code == 0
    finally:
        os.sched_setaffinity(0, cores)
    files = project.files()
    assert {name: files[name] for name in original.files()} == original.files()
    assert set(original.files()) == {f"m/net/{n}" for n in ("golden.h5", "lowered.hlo", CPU_HLO)}
    content = b"".join(files.values()) + project.golden("m/net").lowered.module
    for private in (
        project.root,
        REPO,
        "site-packages",
        f"/{getpass.getuser()}/",
        socket.gethostname(),
    ):
        assert len(str(private)) < 6 or str(private).encode() not in content


def test_rounding_noise_is_no_change(recorded):
    golden = recorded.golden("m/net")
    outputs = {name: np.nextafter(values, 9) for name, values in golden.outputs.items()}
    weights = {name: values * np.float32(1 + 2e-7) for name, values in golden.data.weights.items()}
    elsewhere = replace(golden, outputs=outputs, data=replace(golden.data, weights=weights))
    write_golden(recorded.goldens / "m/net/golden.h5", elsewhere)
    before = recorded.files()
    run = recorded.run("record")
    assert run.code == 0
    assert "Files: 0 added, 0 changed, 3 left alone" in run.text
    assert recorded.files() == before


def test_a_wrong_expected_value_is_replaced(recorded, original):
    golden = recorded.golden("m/net")
    wrong = replace(golden, outputs={"output": golden.outputs["output"] * np.float32(1.001)})
    write_golden(recorded.goldens / "m/net/golden.h5", wrong)
    assert recorded.run("check").kinds() == {"outputs"}
    assert "changed  m/net/golden.h5" in recorded.run("record").text
    assert recorded.files() == original.files()


def test_another_targets_snapshot_is_left_alone_and_seen_to_be_outdated(recorded):
    other = recorded.goldens / "m/net/some-gpu.hlo"
    other.write_bytes(recorded.files()[f"m/net/{CPU_HLO}"])
    before = other.read_bytes()
    recorded.edit('"tanh"', '"relu"')
    run = recorded.run("record")
    assert (run.code, other.read_bytes()) == (1, before)
    assert "some-gpu.hlo is outdated" in run.message("optimized-hlo")


def test_a_failed_record_keeps_the_golden_but_it_no_longer_replays(recorded, original):
    recorded.edit("Program(model,", "Program(lambda x: tf.strings.as_string(model(x)),")
    assert recorded.run("record").kinds() == {"compile-error"}
    assert recorded.files()["m/net/golden.h5"] == original.files()["m/net/golden.h5"]
    replay = recorded.run("check", "--platform", "interpreter")
    assert (replay.code, replay.statuses) == (1, {"m/net": "fail"})
    recorded.copy_of(original)  # the model is as it was, and no-reference.json is outdated
    assert "no longer occurs" in recorded.run("check").message("missing-golden")
    assert recorded.run("record").code == 0
    assert recorded.files() == original.files()


def test_a_builder_that_cannot_be_reproduced(project):
    project.cases("""
        @xg.case
        def unseeded():
            return xg.Program(tf.tanh, [np.random.default_rng().normal(size=3)])
    """)
    run = project.run("record")
    assert run.kinds() == {"bad-case"}
    assert "cannot be reproduced" in run.text


def test_broken_files_and_builders_cost_only_their_own_cases(recorded):
    recorded.cases("import no_such_module", "broken")
    recorded.cases("import os; os.abort()", "fatal")
    recorded.cases(OTHER + OTHER, "twice")
    recorded.cases("@xg.case\ndef raises():\n    raise KeyError('[red]x')", "sub/builder")
    run = recorded.run("record")
    failed = ("broken", "fatal", "sub/builder/raises", "twice")
    assert run.statuses == {"m/net": "pass"} | dict.fromkeys(failed, "fail")
    assert "KeyError: '[red]x' (models/sub/builder.py:7)" in run.text
    assert "'first' is defined again" in run.text
    assert "Traceback" not in run.text
    assert "Traceback" in recorded.run("check", "broken", "--traceback").text
    assert recorded.run("record", "--prune").code == 2


def test_an_unused_golden_fails_until_it_is_pruned(recorded):
    recorded.edit("def net", "def renamed")
    run = recorded.run("record")
    assert (run.code, run.kinds("net")) == (1, {"unused-golden"})
    assert "removed  m/net/golden.h5" in recorded.run("record", "--prune").text
    assert [path.name for path in (recorded.goldens / "m").iterdir()] == ["renamed"]


def test_case_files_import_the_projects_code_and_their_helpers(project):
    project.write("src/mine/__init__.py", "A = 2.0")
    project.write("models/_near.py", "B = 3.0")
    project.cases(
        """
        from mine import A
        from _near import B
        from ._near import B as C

        @xg.case
        def sum():
            return xg.Program(lambda x: x + (A + B + C), [np.float32(1)])
    """,
        "random",
    )
    assert project.run("record").code == 0
    assert project.golden("random/sum").outputs["output"] == 9


def test_a_large_16_bit_output_stays_whole(project):
    inputs = "[xg.normal(shape, 'bfloat16') for shape in ((600, 4), (4, 600))]"
    project.cases(f"@xg.case\ndef f():\n    return xg.Program(tf.matmul, {inputs})")
    assert project.run("record").code == 0
    assert project.golden("m/f").outputs["output"].shape == (600, 600)
