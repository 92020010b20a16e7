import json

from xla_golden.backends import registry


def test_says_what_works_and_what_to_install(project):
    run = project.run("doctor", "--json", "d.json")
    rows = {
        r["platform"]: r for r in json.loads((project.root / "d.json").read_text())["platforms"]
    }
    assert run.code == 0 and list(rows) == registry.names()
    assert all(rows[name]["available"] for name in ("cpu", "interpreter", "pjrt-cpu", "aot-cpu"))
    lines = {line.split()[0]: line for line in run.text.splitlines()}
    assert "yes  tensorflow 2." in lines["cpu"]
    for name, row in rows.items():
        assert row["available"] or "pip install" in lines[name] or "is built for" in lines[name]


def test_a_platform_that_is_asked_for_must_work(project):
    project.write("pyproject.toml", '[tool.xla-golden]\noffline.odd = { gpu = "h1000" }\n')
    assert project.run("doctor", "--platform", "pjrt-cpu").code == 0
    run = project.run("doctor", "--platform", "offline-odd")
    assert run.code == 2 and "Did you mean 'h100'?" in run.text
    assert "Did you mean 'cpu'?" in project.run("doctor", "--platform", "cpuu").text
