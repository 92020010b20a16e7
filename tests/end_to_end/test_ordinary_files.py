"""Projects as people really have them."""

import shutil


def test_snapshots_from_a_windows_checkout(recorded):
    for path in recorded.goldens.rglob("*.hlo"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert recorded.run("check").result()["findings"] == []
    assert "0 changed" in recorded.run("record").text


def test_spaces_accents_and_symbolic_links(recorded, original, tmp_path):
    real = tmp_path / "mes modèles"
    shutil.move(recorded.root / "models", real)
    (real / "loop").symlink_to(real)
    (recorded.root / "models").mkdir()
    (recorded.root / "models" / "été 1").symlink_to(real)
    shutil.rmtree(recorded.goldens)
    (tmp_path / "les références").mkdir()
    recorded.goldens.symlink_to(tmp_path / "les références")
    assert recorded.run("record").statuses == {"été 1/m/net": "pass"}
    assert recorded.run("check", "--platform", "interpreter").statuses == {"été 1/m/net": "pass"}


def test_check_touches_nothing_in_the_project(recorded, tmp_path):
    """So a read-only checkout works. Root could write to one, so this looks for writes instead."""

    def state():
        return {path: path.stat().st_mtime_ns for path in recorded.root.rglob("*")}

    recorded.write("models/_helper.py", "")
    recorded.edit("import keras", "import _helper, keras")
    (recorded.root / "result.json").unlink()
    before = state()
    assert recorded.run("check", "--json", tmp_path / "out.json").code == 0
    assert state() == before


def test_ids_that_differ_only_in_case(project):
    project.cases("""
        @xg.case(params={"a": tf.sin, "A": tf.cos})
        def op(fn):
            return xg.Program(fn, [np.arange(3, dtype=">f4")])
    """)
    assert project.run("record").statuses == {"m/op-A": "pass", "m/op-a": "pass"}
    assert [project.golden(f"m/op-{n}").outputs["output"][0] for n in "aA"] == [0, 1]


def test_an_id_cannot_lead_out_of_the_goldens(project):
    project.cases("""
        def build(): ...
        build.__name__ = "../../outside"
        xg.case(build)
    """)
    assert "plain name" in project.run("record").message("bad-case", None)


def test_the_wrong_keras_backend(recorded):
    run = recorded.spawn("check", KERAS_BACKEND="torch")
    assert (run.code, "Traceback" in run.text) == (2, False)
    assert "Set KERAS_BACKEND=tensorflow" in run.text
