import random
import subprocess
from itertools import pairwise

from xla_golden.hlo import Snapshot, bounded_diff
from xla_golden.hlo.alignment import align


def of(lines):
    return Snapshot("".join(f"{line}\n" for line in lines))


def test_git_can_apply_the_diff(tmp_path):
    rng = random.Random(0)
    for _ in range(25):
        old = [f"line {rng.randrange(60)}" for _ in range(40)]
        new = list(old)
        for _ in range(rng.randint(1, 5)):
            at = rng.choice([0, len(new), rng.randrange(len(new))])
            new[at : at + rng.randint(0, 3)] = [f"line {rng.randrange(99)}"] * rng.randint(0, 2)
        new.insert(rng.randrange(len(new)), "new")
        (tmp_path / "f").write_text(of(old).body)
        patch = f"--- a/f\n+++ b/f\n{bounded_diff(of(old), of(new), 1000)}\n"
        subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
        assert (tmp_path / "f").read_text() == of(new).body


def test_equal_bodies_have_no_diff():
    assert bounded_diff(of("ab"), of("ab")) == ""


def test_changes_far_apart_in_a_huge_module_both_show():
    old = ["ENTRY %main {", *range(100_000)]
    new = [{5: "first", 99_000: "second"}.get(line, line) for line in old]
    assert bounded_diff(of(old), of(new)).splitlines()[5:] == [
        "@@ -99001,3 +99001,3 @@ ENTRY %main {",
        " 98999",
        "-99000",
        "+second",
        " 99001",
    ]


def test_lines_are_bounded_in_number_and_length():
    lines = bounded_diff(of(["a" * 9999] * 5000), of("b" * 5000), max_lines=10).splitlines()
    assert len(lines) == 10
    assert lines[-1] == "… the diff goes on"
    assert max(map(len, lines)) == 1000


def test_an_alignment_goes_on_after_any_number_of_edits():
    rng = random.Random(0)
    noise = [[rng.randrange(20) for _ in range(size)] for size in (500, 900)]
    old, new = ([*each, *range(100, 1100)] for each in noise)
    for one, other in ((old, new), (new, old)):
        pairs = list(align(one, other))
        assert all(one[i] == other[j] for i, j in pairs)
        assert all(a < c and b < d for (a, b), (c, d) in pairwise(pairs))
        assert {one[i] for i, _ in pairs} >= set(range(100, 1100))
