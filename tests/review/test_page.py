"""The HTML report, in a real browser."""

import re

import pytest
from review.browser import CHROMIUM, Browser
from review.histories import AWKWARD, VALUES, golden
from review.samples import awkward, failed, hlo_finding, html_of, output_finding, upgrade

from xla_golden.reports import html
from xla_golden.reports.text import printable

SHOWN = ".case:not([hidden]) .name"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed, so the HTML report was not tested in a browser")
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    """No page may log an error, or ask for anything but itself."""
    yield chromium
    chromium.run("0")
    assert not chromium.seen("Runtime.exceptionThrown", "Log.entryAdded")
    assert len(chromium.seen("Network.requestWillBeSent")) == 1


def test_a_diff_stands_side_by_side_with_the_changed_words_marked(browser):
    browser.open(html_of([failed("a", hlo_finding("sine"))]))
    assert browser.texts(".removed .opcode.word") == ["tanh"]
    assert browser.texts("tr:has(.removed) .added .opcode.word") == ["sine"]
    assert browser.texts(".number.added") == ["6"]
    assert browser.texts(".added .comment") == ["  // model/dense/Op"]
    assert browser.texts(".figures div") == ["temporary memory100 → 125+25.0%"]


def test_a_moved_output_has_a_histogram_and_a_map_that_names_the_element(browser):
    browser.open(html_of([failed("a", output_finding())]))
    bars = [text for text in browser.texts(".histogram title") if not text.startswith("0")]
    assert bars == ["23: unchanged", "1: up to 100× the budget"]
    box = browser.run("document.querySelector('.map .level5').getBoundingClientRect().toJSON()")
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=box["x"] + 5, y=box["y"] + 5)
    assert browser.texts(".pointed") == [" · [2, 3]: up to 100× the budget"]


def test_the_page_of_a_golden_diff(browser, history):
    history.record(stored=golden({"y": VALUES + 1}), optimized=("sine",))
    browser.open(html.render(history.review()))
    assert browser.texts("#verdict")[0].startswith("Outputs moved beyond their budget in 1 case.")
    assert len(browser.texts(".map .level7")) == 24
    assert browser.texts(".diff th") == ["before", "after"]


def test_names_stay_text(browser):
    tags = "[...new Set([...document.querySelectorAll('*')].map(e => e.tagName))].sort()"
    browser.open(html_of(awkward("`plain`")))
    expected = browser.run(tags)
    browser.open(html_of(awkward()))
    assert browser.run(tags) == expected
    assert browser.texts(".name")[0].startswith(printable(AWKWARD))
    assert browser.texts(".code.added")[0] == printable(AWKWARD)


def test_500_cases_are_filtered_and_only_opened_ones_are_drawn(browser):
    browser.open(html_of(upgrade()))
    assert len(browser.texts(SHOWN)) == 500
    assert browser.texts(SHOWN)[0] == "zoo/case_7 cpu"
    assert not browser.texts(".section")
    browser.click(".chip[data-status=pass]")
    assert browser.texts("#count") == ["100 of 500"]
    browser.click(".chip[data-status=pass]")
    group = next(i for i, t in enumerate(browser.texts(".group")) if "new negate" in t)
    browser.click(f".group[data-group='{group}']")
    assert browser.texts("#count") == ["100 of 500"]
    browser.press("jj")
    assert browser.run("document.activeElement.children[1].textContent") == "zoo/case_108 cpu"
    browser.press("/CASE_49 model/dense")
    assert browser.texts(SHOWN) == ["zoo/case_493 cpu", "zoo/case_498 cpu"]
    browser.click(SHOWN)
    assert len(browser.texts(".diff")) == 1
    browser.press("?")
    assert browser.texts("#nothing:not([hidden])")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_colours_follow_the_system_until_switched_and_a_phone_needs_no_scrolling(
    browser, scheme
):
    def is_dark():
        colours = browser.run(
            "['color', 'backgroundColor'].map(p => getComputedStyle(document.body)[p])"
        )
        text, page = (int(re.search(r"\d+", colour)[0]) for colour in colours)
        assert abs(text - page) > 150
        return text > page

    browser.open(html_of([failed("a" * 99, hlo_finding("sine"), output_finding())]), scheme, 400)
    assert is_dark() == (scheme == "dark")
    browser.click("#theme")
    assert is_dark() != (scheme == "dark")
    assert browser.run("document.documentElement.scrollWidth") <= 400
