"""No command deletes or overwrites a stored file on a guess, and none lets a case vanish."""

import json
import shutil
import subprocess
import sys

import h5py
import pytest
from harness import CPU_HLO

REPLAY = ("--platform", "interpreter")


def add_golden(project, case):
    shutil.copytree(project.goldens / "m/net", project.goldens / case)


def test_prune_takes_only_whole_ids_folders_and_globs(recorded):
    for case in ("m/net_large", "m/old", "m/older", "gone/a", "gone_too/a"):
        add_golden(recorded, case)

    def left_after(*patterns):
        assert recorded.run("record", "--prune", *patterns).code == 0
        return {name.rpartition("/")[0] for name in recorded.files()} - {"m/net"}

    assert left_after("m/net") == {"m/net_large", "m/old", "m/older", "gone/a", "gone_too/a"}
    assert left_after("m/old", "gone") == {"m/net_large", "m/older", "gone_too/a"}
    assert left_after("m/*") == {"gone_too/a"}


def test_prune_removes_nothing_unnamed_where_no_case_is_found(recorded, original):
    (recorded.root / "models/m.py").unlink()
    assert (recorded.run("record", "--prune").code, recorded.files()) == (2, original.files())
    assert (recorded.run("record", "--prune", "m/net").code, recorded.files()) == (0, {})


def test_prune_stops_at_a_link_that_leads_nowhere(recorded):
    add_golden(recorded, "shared/m/net")
    (recorded.root / "models/shared").symlink_to("../not/mounted")
    run = recorded.run("record", "--prune")
    assert (run.code, "leads nowhere" in run.text) == (2, True)
    assert "shared/m/net/golden.h5" in recorded.files()


@pytest.mark.parametrize(
    "command",
    [
        ["check", "--json"],
        ["record", "--html"],
        ["list", "--json"],
        ["audit", "--json"],
        ["bench", "--markdown"],
        ["doctor", "--json"],
        ["diff", "--output"],
        ["report", "r.json", "--output"],
    ],
    ids=lambda command: command[0],
)
@pytest.mark.parametrize(
    "place", ["goldens/m/net/golden.h5", "link.json", "models/m.py", "net.keras"]
)
def test_no_report_lands_on_a_stored_file(recorded, command, place):
    (recorded.root / "link.json").symlink_to("goldens/m/net/lowered.hlo")
    recorded.write("net.keras", "a model")
    before = (recorded.root / place).read_bytes()
    run = recorded.run(*command, place)
    assert (run.code, "Choose another place" in run.text) == (2, True)
    assert (recorded.root / place).read_bytes() == before


@pytest.mark.parametrize("file", ["golden.h5", "no-reference.json"])
def test_a_newer_format_is_neither_replaced_nor_pruned(recorded, file):
    if file == "golden.h5":
        with h5py.File(recorded.goldens / "m/net" / file, "r+") as golden:
            golden.attrs["format_version"] = 99
    else:
        recorded.write(f"goldens/m/net/{file}", json.dumps({"format_version": 99}))
    add_golden(recorded, "m/unused")
    before = recorded.files()
    run = recorded.run("record", "--prune")
    assert run.kinds("net") == run.kinds("unused") == {"bad-golden"}
    assert "Upgrade xla-golden" in run.text
    assert recorded.files() == before


def test_the_files_of_a_worker_that_dies_at_its_end_are_not_committed(recorded):
    recorded.edit('"tanh"', '"relu"')
    before = recorded.files()
    last_message = "__import__('sys').modules['xla_golden.workers.server'].Finished"
    recorded.edit("    model =", f"    {last_message} = __import__('os').abort\n    model =")
    assert "crash" in recorded.run("record").kinds()
    assert recorded.files() == before


def test_a_failed_record_hides_no_wrong_output(project):
    project.cases(
        """
        import os

        def run(x):
            if os.path.exists("fail") and "math" not in os.environ["XLA_FLAGS"]:  # the record
                os.abort()
            return x - x

        @xg.case(known=xg.Known("crash", "comes and goes", strict=False))
        def nan():
            return xg.Program(run, [np.float32([1, np.nan])])
    """.replace('"fail"', repr(str(project.root / "fail")))
    )
    assert project.run("record").code == 0
    project.write("fail", "")
    run = project.run("record", "--config", "fast-math")
    assert (run.code, run.kinds(), run.kinds(severity="known")) == (1, {"outputs"}, {"crash"})


@pytest.mark.parametrize("kilobytes", [0, 8])
def test_a_full_temporary_folder_takes_no_case_out_of_replays(recorded, original, kilobytes):
    recorded.edit('["small"]', '["other"]')
    command = f'ulimit -f {kilobytes}; exec "$0" -m xla_golden record'
    done = subprocess.run(
        ["bash", "-c", command, sys.executable], cwd=recorded.root, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stdout + done.stderr
    assert recorded.files() == original.files()


def test_two_records_at_once_leave_one_whole_set(project):
    project.cases("""
        import os, time

        @xg.case
        def slow():
            time.sleep(1)
            return xg.Program(getattr(tf, os.environ["OP"]), [xg.normal(3)])
    """)
    script = 'OP=sin "$0" -m xla_golden record & OP=cos "$0" -m xla_golden record && wait $!'
    done = subprocess.run(
        ["bash", "-c", script, sys.executable], cwd=project.root, capture_output=True
    )
    assert done.returncode == 0, done.stdout
    files = project.files()
    assert len({b"cosine(" in files[f"m/slow/{name}"] for name in ("lowered.hlo", CPU_HLO)}) == 1
    assert project.run("check", *REPLAY).code == 0


def test_a_replay_misses_no_deleted_golden_and_no_linked_folder(recorded, tmp_path):
    add_golden(recorded, "m/deleted")
    (recorded.goldens / "m/deleted/golden.h5").unlink()
    shutil.copytree(recorded.goldens / "m/net", tmp_path / "net")
    (recorded.goldens / "linked").symlink_to(tmp_path)
    run = recorded.run("check", *REPLAY)
    assert run.statuses == {"linked/net": "pass", "m/deleted": "fail", "m/net": "pass"}
    assert run.kinds("deleted") == {"missing-golden"}
    assert recorded.run("check", *REPLAY, "--tag", "small").code == 1


def test_a_broken_builder_leaves_the_golden_to_replay(recorded, original):
    recorded.edit("    model =", "    model = 1 / 0 +")
    assert recorded.run("record").kinds() == {"bad-case"}
    assert recorded.files() == original.files()


def test_a_case_that_cannot_be_reproduced_keeps_its_golden(recorded, original):
    recorded.edit("xg.normal((2, 4))", "np.random.default_rng().random((2, 4), 'float32')")
    assert (recorded.run("record").kinds(), recorded.files()) == ({"bad-case"}, original.files())


def test_prune_spares_a_golden_that_a_case_reaches_through_a_link(recorded, original):
    (recorded.root / "models/m.py").rename(recorded.root / "models/moved.py")
    (recorded.goldens / "moved").symlink_to("m")
    recorded.run("record", "--prune", "m")
    assert original.files().keys() <= recorded.files().keys()
