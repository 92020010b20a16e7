from xml.etree import ElementTree

from xla_golden.reports import junit, terminal
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

NAME = "[bold]<b>&\x1b[2J\x00"
RESULTS = [
    Result(
        NAME, "cpu", "default", "fail", (Finding("outputs", f"{NAME}\nmore", remedy="Do this."),)
    ),
    Result("passes", "cpu", "default", "pass", notes=("only here",)),
    Result("only/compiles", "offline", "O0", "compiled"),
    Result("skips", "cpu", "default", "skip", reason="no route"),
]


def test_the_terminal_shows_names_as_text_and_failures_last():
    assert terminal.render(RESULTS).plain.splitlines() == [
        "pass     passes [cpu]",
        "    note: only here",
        "compiled only/compiles [offline, O0]",
        "skip     skips [cpu]: no route",
        r"fail     [bold]<b>&\x1b[2J\x00 [cpu]",
        r"    outputs: [bold]<b>&\x1b[2J\x00",
        "      more",
        "      Do this.",
        "1 failed, 1 passed, 1 compiled, 1 skipped",
    ]


def test_the_short_output_says_which_cases_have_notes():
    shown = terminal.render(RESULTS, verbose=False).plain
    assert ("notes on passes [cpu]. -v shows" in shown, "only here" in shown) == (True, False)
    assert "notes" not in terminal.render(RESULTS[2:], verbose=False).plain


def test_junit_is_well_formed_and_passes_only_what_was_compared():
    (suite,) = ElementTree.fromstring(junit.render(RESULTS))
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    assert [case[0].tag for case in suite] == ["failure", "system-out", "skipped", "skipped"]
    assert suite[0].get("name") == r"[bold]<b>&\x1b[2J\x00"
