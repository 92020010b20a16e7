import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from review.histories import AWKWARD, VALUES, golden
from review.samples import awkward, failed, hlo_finding, markdown_of, output_finding, upgrade

from xla_golden.reports import markdown
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def structure(text):
    """The blocks, and the inline markup other than code."""
    tokens = [each for token in PARSER.parse(text) for each in (token, *(token.children or ()))]
    prose = " ".join(token.content for token in tokens if token.type == "text")
    assert not re.search(r"[@#$<`|]|:\w+:|www\.|://", prose)
    return [
        re.findall("<[^>]*>", token.content) if token.type == "html_block" else token.type
        for token in tokens
        if token.type not in ("text", "code_inline")
    ]


def test_a_table_comes_first_and_details_are_folded(history):
    history.record(stored=golden({"y": VALUES + 1}, ops=("sine",)), optimized=("sine",))
    head, details = markdown.render(history.review()).split("<details>")
    assert "| `a/b` | 1 of 1 moved, 1,024× budget | " in head
    assert "```" not in head
    assert "```diff\n@@" in details


def test_passes_are_only_counted():
    text = markdown_of([Result("a", "cpu", "default", "pass")])
    assert text == "### 🟢 xla-golden check\n\n**1 passed**\n"


@pytest.mark.parametrize("results", [[], [Result("a", "cpu", "default", "skip", reason="why")]])
def test_a_run_that_checked_nothing_is_not_green(results):
    assert "🟢" not in markdown_of(results)
    assert "nothing was checked" in markdown_of(results).lower()


PIECES = [*AWKWARD.split(), *"`|\\*_~-+>#!= \n", "1.", "www.a.org", "a@b.org", "``", "a"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
def test_a_name_never_becomes_markup(name):
    first, _, rest = name.partition("\n")
    name = f"{first or 'a'}{rest.replace(chr(10), ' ')}".strip() or "a"
    assert structure(markdown_of(awkward(name))) == structure(markdown_of(awkward("a")))


def test_a_name_is_shown_as_it_is():
    name = "a|b `c` <i>"
    shown = PARSER.render(markdown_of([failed(name, Finding("crash", "died"))]))
    assert shown.count("<code>a|b `c` &lt;i&gt;") == 2


def test_like_cases_share_a_row():
    text = markdown_of(upgrade())
    assert text.count("<details>") == 5
    assert text.index("zoo/case_7 ") < text.index("and 99 like it")


def test_cases_that_each_change_in_their_own_way_still_make_a_short_table():
    results = [failed(f"zoo/{n}", hlo_finding("tanh", f"op{n}")) for n in range(200)]
    results[150] = failed("zoo/150", *results[150].findings, output_finding())
    head = markdown_of(results).partition("<details>")[0]
    assert re.findall(r"`(zoo/\d+) \[cpu]`([^|]*)", head) == [
        ("zoo/150", " "),
        ("zoo/0", " and 198 like it "),
    ]
    assert "Outputs are outside their budget in 1." in head


@pytest.mark.parametrize(("cases", "length"), [(1, 200_000), (12, 9000), (700, 300), (3000, 1)])
def test_the_limit_holds_and_what_is_left_out_is_counted(cases, length):
    words, change = "😀`| " * length, hlo_finding(*["sine"] * 150)
    results = [
        failed(f"{n}{words}", change, *[Finding("crash", f"{n // 2}{words}\n{words}")] * 3)
        for n in range(cases)
    ]
    text = markdown_of(results)
    assert len(text.encode()) <= 65_536
    assert text.count("<details>") == text.count("</details>") > 0
    assert PARSER.parse(text)[-1].type != "fence"
    if cases > 100:
        left_out = int(re.search(r"The details of (\d+) more rows did not fit", text)[1])
        assert left_out + text.count("<details>") == cases // 2
