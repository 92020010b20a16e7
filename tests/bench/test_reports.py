import json
import re

import pytest

from xla_golden.commands.bench import report
from xla_golden.commands.bench.measurements import Bench, CaseBench, Timing
from xla_golden.commands.bench.race import with_estimates
from xla_golden.errors import UsageError
from xla_golden.reports import markdown

NAME = "m/<script>|@all\x1b[2J"
TIMINGS = (
    Timing("function", rounds=(0.004,) * 6),
    Timing("xla", "O1", rounds=(0.001,) * 6, compile=0.9996, temp_bytes=2_500_000),
    Timing("iree", status="unable", reason="no <b>Erfc</b>"),
)
CASE = CaseBench(NAME, with_estimates(TIMINGS), ((0.001,) * 6,))
RUN = Bench(2, (CASE,))


def test_the_table():
    row = next(line for line in report.of_bench(RUN)["text"]().splitlines() if "xla O1" in line)
    assert " ".join(row.split()) == "xla O1 - - 1 s - 1 ms +0% +0% 4.00× - 2.5 MB"


def test_bars_are_in_proportion():
    function, xla = map(
        float, re.findall(r'<rect y="1" width="([\d.]+)"', report.of_bench(RUN)["html"]())
    )
    assert function == 4 * xla == 100


def test_names_stay_text():
    assert "\x1b" not in report.of_bench(RUN)["text"]()
    assert not re.search("m/<script>|<b>Erfc", report.of_bench(RUN)["html"]())
    assert not re.search(
        "<script>|<b>|@all", re.sub("`[^`]*`", "", report.of_bench(RUN)["markdown"]())
    )


def test_a_failure_is_within_a_comment_however_many_cases_there_are():
    failed = CaseBench("z/last", error="there is no golden")
    text = report.of_bench(Bench(2, (*[CASE] * 2000, failed)))["markdown"]()
    assert markdown.size(text) <= markdown.LIMIT
    assert "z/last" in text


def test_json_gives_back_the_run():
    assert report.parse(report.of_bench(RUN)["json"]().encode(), "f") == RUN


@pytest.mark.parametrize("yardstick", [(), (0.0,) * 6, (float("nan"),) * 6])
def test_a_baseline_with_damaged_rounds_is_refused(yardstick):
    damaged = json.loads(report.of_bench(RUN)["json"]())
    damaged["results"][0]["yardsticks"] = [yardstick]
    with pytest.raises(UsageError, match="are damaged"):
        report.parse(json.dumps(damaged).encode(), "f")
