"""`init` and `record` notice that git would leave goldens out of a commit."""

import pytest
from review.histories import git


def would_commit(project):
    git(project.root, "add", ".")
    return git(project.root, "ls-files").split()


def test_record_warns_until_the_remedy_is_followed(recorded):
    git(recorded.root, "init")
    recorded.write(".gitignore", "*.pyc\n*.h5\n")
    run = recorded.run("record")
    (finding,) = run.findings(severity="warning")
    assert (run.code, finding["kind"]) == (0, "ignored-golden")
    assert (
        "git ignores golden.h5, so a commit would lack it: `*.h5` in .gitignore, line 2" in run.text
    )
    assert finding["remedy"] == "Add `!golden.h5` on a line of its own at the end of .gitignore."
    recorded.write(".gitignore", "*.pyc\n*.h5\n!golden.h5\n")
    assert recorded.run("record").result()["findings"] == []
    assert "goldens/m/net/golden.h5" in would_commit(recorded)


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude"])
def test_init_brings_back_goldens_and_no_model(recorded, rules):
    git(recorded.root, "init")
    recorded.write(rules, "*.h5\n*.hlo")
    recorded.write("weights.h5", "")
    recorded.write("dumps/module.hlo", "")
    recorded.write("tests/__snapshots__/test_m/test_a.xla/lowered.hlo", "")
    assert "warning" not in recorded.run("init").text
    assert "extended" not in recorded.run("init").text
    files = would_commit(recorded)
    assert {f"goldens/{name}" for name in recorded.files()} <= set(files)
    assert "tests/__snapshots__/test_m/test_a.xla/lowered.hlo" in files
    assert not {"weights.h5", "dumps/module.hlo"} & set(files)


@pytest.mark.parametrize("rule", ["goldens/", "/goldens/*"])
def test_init_warns_of_an_ignored_folder(project, rule):
    git(project.root, "init")
    project.write(".gitignore", rule)
    assert "That rule ignores a whole folder" in project.run("init").text
    assert (project.root / ".gitignore").read_text() == rule
