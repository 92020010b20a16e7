import json
from xml.etree import ElementTree

import pytest

from xla_golden.reports import json_report
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run, Shard, Split, merged

PJRT = ("--platform", "pjrt-cpu", "--hlo", "off")
PASSED = Result("a", "cpu", "default", "pass")
FAILED = Result("a", "cpu", "default", "fail", (Finding("outputs", "[b]\x1b", output="y"),))


@pytest.mark.parametrize("count", range(1, 10))
def test_every_case_is_in_exactly_one_shard(count):
    ids = [f"m/{number}" for number in range(7)]
    parts = [Shard(i, count).part_of(ids[:: (-1) ** i]) for i in range(1, count + 1)]
    assert sorted(case for part in parts for case in part) == ids
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize("text", ["0/2", "3/2", "1/0", "2", "a/b", "-1/2", ""])
def test_a_bad_shard_is_refused(project, text):
    run = project.run("check", f"--shard={text}")
    assert run.code == 2 and "--shard takes I/N" in run.text


def test_report_merges_shards_and_platforms_and_misses_none(recorded):
    files = [f"{index}.json" for index in range(1, 5)]
    for index, file in enumerate(files, 1):  # the last is empty
        assert recorded.run("check", *PJRT, "--shard", f"{index}/4", "--json", file).code == 0
    recorded.run("check", "m/nan", "--config", "fast-math", "--json", "fast.json")

    whole = recorded.run("report", *files)
    assert whole.code == 0 and "pjrt-cpu: 3 passed" in whole.text
    table = recorded.run("report", *files, "fast.json")
    assert table.code == 1
    assert [line.split() for line in table.text.splitlines() if line.startswith("m/")] == [
        ["m/dense", "pass", "-"],
        ["m/nan", "pass", "fail", "(outputs)"],
        ["m/step", "pass", "-"],
    ]

    lacking = [files[0], *files[2:]]
    run = recorded.run("report", *lacking)
    assert run.code == 1 and "shard 2/4 is missing" in run.text
    junit = ElementTree.fromstring(recorded.run("report", *lacking, "--format", "junit").text)
    assert [case.get("name") for case in junit.iterfind(".//testcase[failure]")] == ["m/nan"]
    recorded.run("report", *lacking, "--format", "json", "--output", "merged.json")
    assert recorded.run("report", "merged.json").code == 1
    assert recorded.run("report", "merged.json", files[1]).code == 0


def test_a_shard_of_another_platform_or_selection_fills_no_gap():
    def shard(index, platform, cases=("a", "b")):
        result = Result(cases[index - 1], platform, "default", "pass")
        return Run([result], Split(index, 2, cases, ((platform, "default"),)))

    def owed(*runs):
        return {(r.case, r.platform) for r in merged(runs).results if r.status == "fail"}

    assert owed(shard(1, "cpu"), shard(2, "cpu")) == set()
    assert owed(shard(1, "cpu"), shard(1, "cpu")) == {("b", "cpu")}
    assert owed(shard(1, "cpu"), shard(2, "gpu")) == {("b", "cpu"), ("a", "gpu")}
    assert owed(shard(1, "cpu"), shard(2, "cpu", ("a", "c"))) == {("b", "cpu")}


def test_a_pass_does_not_hide_a_failure_of_the_same_case(project):
    project.write("1.json", json_report.render(Run((FAILED,))))
    project.write("2.json", json_report.render(Run((PASSED,))))
    run = project.run("report", "1.json", "2.json", "2.json")
    assert run.code == 1 and "cpu: 1 failed, 1 passed" in run.text
    assert "a     fail (outputs)" in run.text and "[b]\\x1b" in run.text


def test_results_come_back_from_json_as_they_were():
    results = (
        PASSED,
        FAILED,
        Result("b", "cpu", "O0", "skip", (), "why", ("n",), 1.5, {"f": "added"}),
    )
    split = Split(1, 2, ("a", "b"), (("cpu", "O0"),))
    assert json_report.parse(json_report.render(Run(results, split)), "") == Run(results, split)


ROW = {"case": "a", "platform": "cpu", "config": "default", "status": "pass"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is not a result file"),
        ([], "no 'schema' and 'results'"),
        ({"schema": 2, "results": []}, "its schema is 2"),
        ({"schema": 1, "results": []}, "nothing was checked"),
        (
            {"schema": 1, "results": [{**ROW, "status": "fine"}]},
            "'fine' - at `$.results[0].status`",
        ),
        ({"schema": 1, "results": [{**ROW, "case": 1}]}, "got `int` - at `$.results[0].case`"),
        (
            {"schema": 1, "results": [{**ROW, "findings": [{}]}]},
            "field `kind` - at `$.results[0].findings[0]`",
        ),
        ({"schema": 1, "results": [{**ROW, "status": "skip"}]}, "Every case was skipped"),
    ],
)
def test_a_bad_result_file_is_refused(project, content, words):
    project.write("r.json", content if content == "" else json.dumps(content))
    run = project.run("report", "r.json")
    assert run.code == 2 and words in run.text


def test_report_overwrites_no_result_file(project):
    project.write("r.json", json_report.render(Run((PASSED,))))
    assert project.run("report", "r.json", "--output", "r.json").code == 2
    assert "Cannot read absent.json" in project.run("report", "absent.json").text
    assert "Did you mean 'junit'?" in project.run("report", "r.json", "--format", "unit").text
    assert project.run("report", "r.json").code == 0
