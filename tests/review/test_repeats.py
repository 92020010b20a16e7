"""One edit to an unrolled loop, from the failing check to the next one that passes."""

import subprocess

from harness import CPU_HLO
from review.histories import commit, git

CASE = """
@xg.case
def chain():
    def unrolled(x):
        for step in range(12):
            x = tf.tanh((tf.cos if step == -1 else tf.sin)(x) * 1.5) + 0.25
        return x

    return xg.Program(unrolled, [xg.normal((4,))])
"""


def changed_lines(diff):
    return sum(line.lstrip().startswith(("-  ", "+  ")) for line in diff.splitlines())


def test_one_edit_is_a_small_diff_everywhere_and_a_second_record_changes_nothing(project):
    project.cases(CASE)
    assert project.run("record").code == 0
    git(project.root, "init")
    commit(project.root)
    project.edit("step == -1", "step == 3")
    failures = {each["kind"]: each["detail"] for each in project.run("check").findings()}
    assert changed_lines(failures["lowered-hlo"]) == changed_lines(failures["optimized-hlo"]) == 4

    assert project.run("record").code == 0
    for name in ("lowered.hlo", CPU_HLO):
        command = ["git", "diff", "--no-color", f"goldens/m/chain/{name}"]
        assert changed_lines(subprocess.check_output(command, cwd=project.root, text=True)) == 4
    review = project.run("diff").text
    assert changed_lines(review) == 8
    assert "Record the case" not in review
    files = project.files()
    assert project.run("record").code == 0
    assert project.files() == files
    assert project.run("check").code == 0

    # Only names are free: the same lines, wired to another twin, are another program.
    for name in ("lowered.hlo", CPU_HLO):
        path = project.goldens / "m/chain" / name
        head, middle, rest = path.read_text().partition(" cosine(")
        used = rest.partition(")")[0]
        path.write_text(head + middle + rest.replace(used, used.rpartition(".")[0], 1))
    assert project.run("check").kinds() == {"lowered-hlo", "optimized-hlo"}
