"""The gate of `bench --baseline` keeps every race, and passes only what it compared."""

from dataclasses import replace

import pytest

from xla_golden.commands.bench import measurements, report
from xla_golden.commands.bench.measurements import Bench, CaseBench, Change, Estimate, Timing

TIMED = Timing("xla", rounds=(1.0,) * 6, steady=Estimate(1, 1, 1))


def race(verdict, case="m/c"):
    return CaseBench(
        case, (TIMED,), ((1.0,) * 6,), changes=(Change("xla", verdict),) * bool(verdict)
    )


def status(project, *cases):
    project.write("b.json", report.of_bench(Bench(1, cases, has_baseline=True))["json"]())
    return project.run("report", "b.json").code


@pytest.mark.parametrize(
    ("verdicts", "settled", "code"),
    [
        (["same"], True, 0),
        (["slower"], False, 2),
        (["slower", "same"], False, 2),
        (["slower", "same", "same"], True, 0),
        (["slower", "same", "slower"], True, 1),
        (["slower", "unsure", "unsure"], False, 2),
        (["slower", "unsure", "same"], False, 2),
        (["unsure", "same"], True, 0),
        (["lost", "same"], True, 1),
    ],
)
def test_every_race_counts(project, verdicts, settled, code):
    races = list(map(race, verdicts))
    assert measurements.settled(races) is settled
    assert status(project, measurements.combined(races)) == code


def test_a_wrong_result_in_an_earlier_race_stays(project):
    wrong = replace(race("unsure"), timings=(Timing("xla", status="wrong", fault=True),))
    assert status(project, measurements.combined([wrong, race("same")])) == 1


def test_a_time_that_was_not_compared_is_no_pass(project):
    assert status(project, race("")) == 2
    assert status(project, race("same"), race("new", "m/other")) == 2
    assert status(project, race("same"), race("unsure", "m/other")) == 2
