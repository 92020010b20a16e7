"""What `check` prints."""

from xla_golden.commands import _output

CASES = """
    @xg.case(params=[1, 2, 3])
    def net(n):
        return xg.Program(lambda x: tf.tanh(x) * 2, [xg.normal((n, 4))])
"""


def test_only_news_is_printed_and_a_warning_once(project):
    project.cases(CASES)
    assert project.run("record").code == 0
    assert project.run("check").text == "3 passed\n"
    assert project.run("check", "--verbose").text.count("pass     m/net-") == 3
    for snapshot in project.goldens.glob("m/*/cpu-*.hlo"):
        snapshot.unlink()
    project.write("pyproject.toml", "[tool.xla-golden]\nrequired-targets = []")
    (project.goldens / "m/net-3/golden.h5").write_bytes(b"")
    text = project.run("check").text
    assert text.startswith("warning  m/net-1 [cpu], m/net-2 [cpu]\n    missing-hlo (warning)")
    assert text.count("missing-hlo") == 1
    assert "fail     m/net-3 [cpu]\n    bad-golden" in text


def test_a_log_names_the_case_and_stage_that_take_long_and_a_case_has_its_own_timeout(
    project, monkeypatch
):
    monkeypatch.setattr(_output, "LINE_SECONDS", 0.2)
    project.cases("""
        @xg.case(timeout=1)
        def slow():
            import time
            time.sleep(100)
    """)
    run = project.run("check")
    assert "Checking 0/1; m/slow [cpu] is building the model" in run.progress
    assert run.kinds() == {"timeout"}
    assert "raise the case's timeout= from 1." in run.text
