"""What `diff` sees inside the files."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from review.histories import BUDGET, VALUES, budgets, golden, snapshot

import xla_golden as xg
from xla_golden.cases.declarations import Declarations
from xla_golden.numerics import sketch
from xla_golden.numerics.compare import Budgets, Candidates
from xla_golden.numerics.data import Data
from xla_golden.protos.lowered import Lowered
from xla_golden.reports import html, markdown
from xla_golden.store.folder import failed_record_text
from xla_golden.store.golden import FailedRecord
from xla_golden.verdict.finding import Finding


def with_element(value, array=VALUES):
    array = array.copy()
    array[2, 3] = value
    return array


def test_nothing_changed(history):
    assert history.text().endswith("No golden changed. Cases: 1 unchanged.")


def test_an_output_is_held_against_its_old_budget(history):
    history.record(stored=golden({"y": with_element(16 + 8 * BUDGET)}, budget=100 * BUDGET))
    text = history.text()
    assert "(outputs: 1 of 1 moved, 8× budget)" in text
    assert "[2, 3] now 16.007812, was 16.0" in text
    assert "the budget of `y` grew at full precision: 24 of 24 elements, median ×100" in text
    assert "the reference changed" in text
    assert "Outputs moved beyond their budget in 1 case. Budgets grew in 1 case." in text


def test_a_move_within_the_budget_is_shown_and_is_no_alarm(history):
    history.record(stored=golden({"y": with_element(16 + BUDGET / 2)}))
    assert "moved in 1 of 24 elements, using 50% of budget" in history.text()
    assert not history.alarms()


def test_a_further_candidate_is_an_alarm(history):
    stored, tied = golden(), {"y": Candidates(np.array([0, 0]), np.float32([1, 7]))}
    history.record(
        stored=replace(stored, budgets=replace(stored.budgets, candidates={"full": tied}))
    )
    assert "more values are allowed" in history.alarms()


def test_a_token_that_moved_to_a_tied_one_has_no_share_of_a_budget(empty):
    tied = {"full": {"y": Candidates(np.array([1]), np.int32([7]))}}
    for tokens in ([3, 4], [3, 7]):
        stored = golden({"y": np.int32(tokens)}, 0)
        empty.record(stored=replace(stored, budgets=replace(stored.budgets, candidates=tied)))
        if tokens == [3, 4]:
            empty.commit()
    assert "each to a value that was tied" in empty.text() and "0%" not in empty.text()


def test_a_rewrite_with_the_same_outputs_is_not_red_for_its_budget(empty):
    empty.record(stored=golden({"y": np.ones(8, "float32")}))
    empty.commit()
    empty.record(stored=golden({"y": np.ones(8, "float32")}, 2 * BUDGET, ("sine",)))
    assert "the budget of `y` grew" in empty.text() and not empty.alarms()


def test_sketches_with_other_levels_are_compared_by_their_samples(empty):
    def sketched(budget):
        whole = golden({"y": np.ones(300_000, "float32")}, budget)
        return whole.sketched(sketch.choose(whole.outputs, whole.budgets.limits["full"]))

    empty.record(stored=sketched(BUDGET))
    empty.commit()
    empty.record(stored=sketched(BUDGET / 64))
    assert "sketched anew, and compared by samples: y" in empty.text()
    assert not empty.alarms()


def test_the_last_line_says_what_equal_outputs_do_not_show(history):
    history.record(stored=golden(ops=("sine",)))
    history.record("a/new", golden({"z": VALUES}))
    assert history.text().endswith(
        "No expected output moved. The program changed in 1 case. "
        "There is no earlier golden for 1 case. Cases: 1 changed, 1 added."
    )


@pytest.mark.parametrize(("size", "growth", "red"), [(1, 2, False), (1, 4, True), (8, 2, True)])
def test_a_budget_that_grew_with_a_move_is_red_only_beyond_noise(empty, size, growth, red):
    empty.record(stored=golden({"y": np.ones(size, "float32")}))
    empty.commit()
    empty.record(stored=golden({"y": np.full(size, 2, "float32")}, growth * BUDGET, ("sine",)))
    assert "the budget of `y` grew" in empty.text()
    assert ("budgets grew" in empty.alarms()) is red
    assert "sine" in empty.review().entries[0].gist


def test_a_link_to_a_folder_is_not_passed_over_in_silence(history):
    (history.root / "elsewhere").mkdir()
    (history.goldens / "linked").symlink_to(history.root / "elsewhere")
    assert "follows no link to a folder: `linked`" in history.text()


FULL = {"y": np.full((4, 6), BUDGET, "float32")}
EDITS = {
    "beyond any budget": golden({"y": with_element(np.nan)}),
    "`y`: float32[4,6] → float32[24]": golden({"y": VALUES.ravel()}),
    "`y`: float32[4,6] → float64[4,6]": golden({"y": VALUES.astype("float64")}),
    "`y` is gone": golden({"z": VALUES}),
    "`z` is new": golden({"y": VALUES, "z": VALUES}),
    "1 of 24 elements, median ×1,": golden(
        budgets=budgets({"y": with_element(1.25 * BUDGET, FULL["y"])})
    ),
    "1 no longer compared": golden(budgets=budgets({"y": with_element(np.inf, FULL["y"])})),
    "grew at bfloat16": golden(
        budgets=Budgets({"full": FULL, "tf32": FULL, "bfloat16": {"y": 2 * FULL["y"]}})
    ),
    "median ×1,024": golden(
        declarations=Declarations.of(tolerance=xg.Tolerance(atol=1, reason="noisy"))
    ),
    "xg.Known(kind='outputs')": golden(
        declarations=Declarations.of(known=xg.Known("outputs", "a fault"))
    ),
    "declared: meant": golden(declarations=Declarations.of(weak="meant")),
    "a new `lowering` finding: apart": golden(findings=(Finding("lowering", "apart"),)),
    "eager: compared → not available": golden(
        provenance={**golden().provenance, "eager": "not available"}
    ),
}
QUIET_EDITS = {
    "budgets shrank": golden(budget=BUDGET / 4),
    "tags: none → smoke": golden(declarations=Declarations.of("smoke")),
    "input 'input.0' differs in 1 of 24": golden(data=Data({"input.0": with_element(0)}, {})),
    "differ by rounding": golden(data=Data({"input.0": with_element(16.000002)}, {})),
    "the stored module changed": golden(lowered=Lowered(b"other", ("input.0",), ("y",))),
    "1 new negate": golden(ops=("tanh", "negate")),
    "rewritten": golden(budgets=replace(budgets(FULL), signed_zeros=("y",))),
}


@pytest.mark.parametrize("words", [*EDITS, *QUIET_EDITS])
def test_every_edit_of_a_golden_is_named(history, words):
    history.record(stored=(EDITS | QUIET_EDITS)[words])
    assert words in history.text()
    assert bool(history.alarms()) == (words in EDITS)


def test_zeros_and_their_signs(empty):
    signed = replace(budgets({"y": np.zeros((), "float32")}), signed_zeros=("y",))
    empty.record(stored=golden({"y": np.array(0.0)}, budgets=signed))
    empty.commit()
    empty.record(stored=golden({"y": np.array(-0.0)}, budget=0))
    assert {
        "outputs moved beyond their budget",
        "signs of zeros no longer compared",
    } < empty.alarms()
    empty.commit()
    empty.record(stored=golden({"y": np.array(0.0)}, budget=0))
    assert "output `y` moved: -0.0 → 0.0" in empty.text()
    empty.record(stored=golden({"y": np.zeros(2)}, budget=0))
    empty.commit()
    empty.record(stored=golden({"y": -np.zeros(2)}, budget=0))
    assert "differs only in the signs of zeros" in empty.text()


def reviews(history):
    page = history.review()
    in_page = re.sub(r"\\u(....)", lambda m: chr(int(m[1], 16)), html.render(page))
    return history.text(), markdown.render(page), in_page


def test_a_changed_scalar_has_its_old_and_new_value(empty):
    def step(rate, loss, count, budget):
        weights = {"rate": np.array(rate, "float32"), "same": np.array(7.0)}
        outputs = {"loss": np.array(loss, "float32"), "count": np.array([count], "float32")}
        return golden(outputs, budget, data=Data({"input.0": VALUES}, weights))

    empty.record(stored=step(0.001, 2.5, 1, 0.25))
    empty.commit()
    empty.record(stored=step(0.01, 1.5, 1.125, 1))
    for text in reviews(empty):
        assert "moved: 2.5 → 1.5" in text
        assert "moved: 1.0 → 1.125" in text
        assert "changed: 0.001 → 0.01" in text
        assert "grew at full precision: 0.25 → 1" in text
        assert "of 1 elements" not in text
        assert "7.0" not in text


def test_no_line_says_that_nothing_happened(history):
    edited = golden({"y": VALUES + 1}, budget=BUDGET / 2, ops=("tanh", "negate"))
    history.record(stored=edited)
    for text in reviews(history):
        assert "1 new negate" in text
        assert not re.search(r'budgets shrank|0 unchanged|cpu\.hlo|fusions 0|"copies"', text)
    assert "instructions 1 → 2" in history.text()
    history.record(stored=golden(ops=("sine",)), version="2.22.0")
    assert "instructions" not in history.text()
    assert "compiler: tensorflow 2.21.0 → tensorflow 2.22.0" in history.text()


def test_cases_come_and_go(history):
    shutil.rmtree(history.goldens / "a")
    history.record("c/d", golden(declarations=Declarations.of(weak="meant")))
    found = history.review()
    assert [(c.name, c.status) for c in found.entries] == [("a/b", "removed"), ("c/d", "added")]
    assert history.alarms() == {"cases removed", "xg.Weak declared"}


def test_a_reference_is_lost_and_found(history):
    record = history.goldens / "a/b/no-reference.json"
    record.write_text(failed_record_text(FailedRecord(Finding("crash", "it died"), Declarations())))
    assert "no reference (crash): it died\n      the earlier golden.h5 is kept" in history.text()
    assert "There is no reference in 1 case." in history.text()
    history.commit()
    record.unlink()
    assert "no-reference.json is gone" in history.text()
    assert not history.alarms()


def test_an_outdated_snapshot_shows_before_and_after_it_is_committed(history):
    folder = history.goldens / "a/b"
    shutil.copy(folder / "cpu.hlo", folder / "tpu.hlo")
    history.commit()
    history.record(stored=golden(ops=("sine",)), optimized=("sine",))
    assert history.alarms() == {"`tpu.hlo` is outdated"}
    history.commit()
    assert [case.status for case in history.review().entries] == ["outdated"]


def test_a_lowered_snapshot_from_another_record(history):
    (history.goldens / "a/b/lowered.hlo").write_text(snapshot("sine").render())
    assert history.alarms() == {"`lowered.hlo` is not the program in golden.h5"}


@pytest.mark.parametrize("name", ["golden.h5", "lowered.hlo", "cpu.hlo"])
def test_a_file_that_is_gone_or_damaged_on_either_side(history, name):
    path = history.goldens / "a/b" / name
    path.unlink()
    assert [alarm.replace("`", "") for alarm in history.alarms()] == [f"{name} is gone"]
    path.write_bytes(b"\xff damaged")
    assert f"{name} cannot be read" in history.text()
    assert "Files could not be compared in 1 case." in history.text()
    history.commit()
    history.record()
    assert f"`{name}` was not compared: the revision's copy cannot be read" in history.text()


def test_an_upgrade_of_200_cases_is_grouped_and_the_odd_one_comes_first(empty):
    first = empty.record("zoo/0")
    for n in range(1, 200):
        shutil.copytree(first, empty.goldens / f"zoo/{n}")
    empty.commit()
    empty.record("zoo/0", optimized=("tanh", "copy"), version="2.22.0")
    for n in range(1, 200):
        shutil.copy(first / "cpu.hlo", empty.goldens / f"zoo/{n}")
    empty.record("zoo/77", optimized=("sine",), version="2.22.0")
    lines = empty.text().splitlines()
    assert lines[2].startswith("changed  zoo/77")
    assert "  199 cases  `cpu.hlo`: new copies" in lines
    assert any(
        "200 cases  Only the compiler" in x and "2.21.0 → tensorflow 2.22" in x for x in lines
    )
    assert len(lines) < 80


def test_of_many_outputs_the_worst_are_shown_and_the_hlo_still_is(empty):
    empty.record(stored=golden({f"w{n}": VALUES for n in range(40)}))
    empty.commit()
    empty.record(stored=golden({f"w{n}": VALUES + n for n in range(40)}, ops=("sine",)))
    text = empty.text()
    assert re.findall(r"output `(\w+)`", text) == ["w39", "w38", "w37", "w36", "w35"]
    assert "39 of 40 moved" in text
    assert "34 more changes" in text
    assert "the tanh became a sine" in text


def test_a_new_output_is_not_said_to_have_moved(history):
    history.record(stored=golden({"y": VALUES, "z": VALUES}, ops=("sine",)))
    assert (
        history.text().splitlines()[-1].startswith("Outputs came, went or changed type in 1 case.")
    )


def test_another_tree_of_outputs_is_an_alarm(history):
    history.record(stored=replace(golden(), structure="output.unit = 'm'"))
    history.commit()
    history.record(stored=replace(golden(), structure="output.unit = 'km'"))
    assert "+ output.unit = 'km'" in history.text()
    assert "Outputs came, went or changed type in 1 case." in history.text()
