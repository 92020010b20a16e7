"""Intervals, and the judgement of a run against its baseline, on made-up times."""

import random

import pytest

from xla_golden.commands.bench import measurements
from xla_golden.commands.bench.measurements import CaseBench, Timing, against_baseline


@pytest.mark.parametrize("count", [6, 9, 20, 51])
def test_the_interval_holds_the_true_median_at_least_95_times_in_100(count):
    draw = random.Random(count)
    found = [
        measurements.estimate([draw.lognormvariate(0, 1) for _ in range(count)])
        for _ in range(2000)
    ]
    assert 0.945 < sum(each.low <= 1 <= each.high for each in found) / 2000 < 0.99


def run(draw, xla=1.0, function=1.0, program="p", noise=0.03, busy=1.0):
    """On a machine whose speed differs between runs and drifts within one."""
    speed = draw.uniform(1, 3)
    drift = [speed * draw.uniform(1, 1.5) for _ in range(20)]

    def rounds(cost):
        return tuple(cost * each * draw.lognormvariate(0, noise) for each in drift)

    timings = Timing("function", program=program, rounds=rounds(function))
    return CaseBench("m/c", (timings, Timing("xla", rounds=rounds(xla))), (rounds(1), rounds(busy)))


@pytest.mark.parametrize(
    ("now", "verdict", "reference"),
    [
        ({}, "same", "function"),
        ({"xla": 1.3}, "slower", "function"),
        ({"xla": 0.7}, "faster", "function"),
        ({"xla": 1.3, "function": 1.3, "program": "heavier"}, "slower", "yardstick"),
        ({"function": 0.5, "program": "other"}, "same", "yardstick"),
        ({"busy": 0.5, "program": "other"}, "unsure", "yardstick"),
        ({"xla": 1.3, "busy": 2.0, "program": "other"}, "unsure", "yardstick"),
    ],
)
def test_verdicts_do_not_depend_on_the_machines_speed(now, verdict, reference):
    draw = random.Random(0)
    found = {against_baseline(run(draw, **now), run(draw), ["xla"], 0.15)[0] for _ in range(100)}
    assert {(each.verdict, each.reference) for each in found} == {(verdict, reference)}


def test_noise_that_could_hide_a_slow_down_is_not_called_the_same():
    draw = random.Random(0)
    found = [
        against_baseline(run(draw, 1.3, noise=0.5), run(draw), ["xla"], 0.15)[0] for _ in range(200)
    ]
    assert sum(each.verdict == "same" for each in found) < 10


def test_a_time_that_is_gone_fails_and_a_new_one_does_not():
    timed, untimed = run(random.Random(0)), CaseBench("m/c", (Timing("xla", status="wrong"),))
    assert [(c.verdict, c.failed) for c in against_baseline(untimed, timed, ["xla"], 0.15)] == [
        ("lost", True)
    ]
    assert [(c.verdict, c.failed) for c in against_baseline(timed, untimed, ["xla"], 0.15)] == [
        ("new", False)
    ]
