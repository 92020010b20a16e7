"""Times under two builds: the verdict, the search, and the fusions that are named."""

import pytest

from xla_golden.commands import bisect
from xla_golden.commands._builds import Compiled
from xla_golden.commands.bench import fusions, sides
from xla_golden.commands.bench.fusions import OpTime
from xla_golden.errors import UsageError
from xla_golden.verdict.result import Result


def times(seconds, spread=0.01, machine=1.0):
    samples = [
        sides.Sample(machine * seconds * (1 + spread) ** n, (machine,)) for n in range(-4, 5)
    ]
    return sides.Times({"time": samples})


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (times(1), "same"),
        (times(1, machine=2), "same"),
        (times(1.3), "slower"),
        (times(1.1, spread=0.2), "unsure"),
        (sides.Times({}, "it crashed"), "lost"),
    ],
)
def test_the_verdict(after, verdict):
    assert sides.change(times(1), after, "time").verdict == verdict


def test_a_yardstick_that_was_often_disturbed_gives_no_alarm():
    disturbed = [sides.Sample(1, (1 + 0.6 * bool(n),)) for n in range(9)]
    assert sides.change(sides.Times({"time": disturbed}), times(1), "time").verdict == "same"


def test_bisect_skips_a_build_that_may_be_either():
    def build(*arguments):
        return Compiled(Result("m/a", "cpu", "default", "pass"), None, times(*arguments))

    follow, fast, slow = bisect.Follow.parse("time"), build(1), build(4)
    for ends in ((fast, slow), (slow, fast)):
        judge = bisect.criterion_for(follow, *ends).judge
        states = [judge(e).state for e in (fast, slow, build(1.2), build(3.5), build(1.9, 0.3))]
        assert states == ["good", "bad", "good", "bad", "skipped"]
    with pytest.raises(UsageError, match="The second is not slower"):
        bisect.criterion_for(follow, fast, build(1.02))


def test_fusions_are_paired_by_their_sources():
    a, b, c = (("m.py:1", "exp"), ("m.py:2", "mul"), ("m.py:3", "dot"))
    before = [OpTime("fusion", 2, (a, b)), OpTime("dot", 5, (c,))]
    after = [OpTime("exp", 9, (a,)), OpTime("multiply", 1, (b,)), OpTime("dot.1", 5.1, (c,))]
    assert fusions.slower(before, after) == [("exp", 1, 9, ("m.py:1",))]


@pytest.mark.parametrize("jit", ["jax.jit", ""])
def test_the_profiler_gives_each_fusion_with_its_line(project, monkeypatch, jit):
    monkeypatch.setattr(sides, "_PROCESSES", 1)
    monkeypatch.setattr(sides, "FEWEST_ROUNDS", 1)
    seen = []
    monkeypatch.setattr(
        sides, "Times", lambda *given, own=sides.Times: seen.append(own(*given)) or seen[-1]
    )
    (project.jax_cases if jit else project.cases)(f"""
        def f(x):
            return abs(x * x - 1)

        @xg.case
        def a():
            return xg.Program({jit}(f), [xg.normal((64, 64))])
    """)
    project.run("record")
    run = project.run("compare", "--config", "default,O1", "--time")
    assert run.code == 0 and "times as long" in run.text
    lines = [{line for op in each.ops for line, _ in op.sources if op.seconds > 0} for each in seen]
    assert lines == [{"models/m.py:7"}] * 2
