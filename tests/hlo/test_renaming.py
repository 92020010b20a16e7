"""Twins keep their names through edits, and no renaming makes two programs one."""

import difflib
import random
import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hlo.modules import SAMPLES, V, form, module, random_module, scrambled, snapshot

from xla_golden.hlo import Snapshot, bounded_diff, compare, named_after, same_program

BLOCK = ["sine", "negate", "tanh", "exponential"]


def chain(steps, style="plain"):
    """`fused` puts each op in a fusion, `called` in a computation of its own with unused results,
    and `reversed` reads every value again, last first, as a gradient does."""
    lines, callees, values = [], [], ["x"]
    for n, step in enumerate(steps):
        if style in ("fused", "called"):
            callees.append(f"c{n} {{\n p = {V} parameter(0)\n ROOT r = {V} {step}(p)\n}}")
            op, link = ("fusion", "kind=kLoop, calls") if style == "fused" else ("call", "to_apply")
            lines.append(f"v{n} = {V} {op}({values[-1]}), {link}=c{n}")
            lines += [f"unused{n} = {V} abs(v{n})"] if style == "called" else []
        else:
            lines.append(f"v{n} = {V} {step}({values[-1]})")
        values.append(f"v{n}")
    last = values[-1]
    for n, value in enumerate(reversed(values) if style == "reversed" else ()):
        lines.append(f"g{n} = {V} multiply({last}, {value})")
        last = f"g{n}"
    return snapshot(module(*lines, f"ROOT out = {V} floor({last})", before="\n".join(callees)))


def edited(steps, rng):
    """Returns the steps after one edit, and how many ops it touched."""
    at = rng.randrange(len(steps) - 4)
    removed, added = rng.choice(
        [(1, ["cosine"]), (0, [rng.choice(BLOCK)]), (1, []), (4, []), (0, rng.sample(BLOCK, 4))]
    )
    return [*steps[:at], *added, *steps[at + removed :]], max(removed, len(added))


def changed_lines(old, new):
    lines = difflib.unified_diff(old.render().split("\n"), new.render().split("\n"), n=0)
    return sum(line[0] in "+-" for line in list(lines)[2:])


@pytest.mark.parametrize(
    ("style", "lines_per_op"), [("plain", 6), ("fused", 14), ("called", 24), ("reversed", 14)]
)
def test_each_record_in_a_history_of_edits_is_a_small_diff(style, lines_per_op):
    for seed in range(2):
        rng, steps = random.Random(seed), BLOCK * 60
        stored = chain(steps, style)
        for _ in range(6):
            ops = 0
            for _ in range(rng.choice([1, 1, 3])):
                steps, touched = edited(steps, rng)
                ops += touched
            fresh = chain(steps, style)
            kept = Snapshot.parse(named_after(fresh, stored).render())
            assert form(kept.body) == fresh.body, seed
            assert same_program(kept.body, fresh.body), seed
            assert named_after(fresh, kept) == kept, seed
            assert changed_lines(stored, kept) <= lines_per_op * (ops + 1), seed
            ours = bounded_diff(stored, fresh, 10**4).split("\n")
            assert sum(line[:1] in "+-" for line in ours) <= lines_per_op * (ops + 1), seed
            stored = kept


@pytest.mark.parametrize("blocks", [50, 500])
def test_one_changed_op_is_its_line_and_its_users(blocks):
    steps = BLOCK * blocks
    old = chain(steps)
    steps[2 * blocks] = "cosine"
    new = chain(steps)
    assert changed_lines(old, new) > blocks
    assert changed_lines(old, kept := named_after(new, old)) == 4
    assert [change.text for change in compare(old, new).changes] == ["the sine became a cosine"]
    assert named_after(old, kept) == old


def test_a_program_without_twins_has_the_same_text_whatever_was_stored():
    new = chain(["sine", "tanh", "negate"])
    assert named_after(new, chain(["sine", "sine", "tanh", "tanh", "negate"])) == new


@pytest.mark.parametrize("style", ["plain", "fused", "called", "reversed"])
def test_a_reference_to_another_twin_is_another_program(style):
    rng, old = random.Random(0), chain(BLOCK * 6, style)
    uses = list(re.finditer(r"(?:\(|, |=)(%\w+\.\w{5})(\.\d+)\b", old.body))
    for use in rng.sample(uses, 15):
        rewired = old.body[: use.start(2)] + old.body[use.end(2) :]
        assert not same_program(old.body, rewired)
        assert not same_program(rewired, old.body)
        assert named_after(old, Snapshot(rewired)).body != rewired
        assert bounded_diff(old, Snapshot(rewired))


def test_names_in_strings_and_two_names_made_one_are_differences():
    body = form(module(f'a = {V} sine(x), note="%x"', f"ROOT b = {V} sine(a)"), parameters=["x"])
    first, second = re.findall(r"(%sine\S+) =", body)
    assert same_program(body, body.replace(second, "%other"))
    assert not same_program(body, body.replace(second, first))
    assert not same_program(body, body.replace("%x", "%z"))
    assert not same_program(body, body.replace('parameter("x")', 'parameter("z")'))


def test_any_program_named_after_any_other_is_still_itself():
    made = [snapshot(scrambled(random_module(n), random.Random(n))) for n in range(120)]
    made += map(snapshot, SAMPLES.values())
    for old, new in pairwise(made):
        assert same_program(old.body, new.body) == (old.body == new.body)
        assert form(named_after(new, old).body) == form(new.body)


def test_a_damaged_snapshot_is_only_different():
    rng, new = random.Random(0), chain(BLOCK * 3, "called")
    for _ in range(100):
        at = rng.randrange(len(new.body))
        damage = rng.choice(['"', "\n", "\n\n", "%", "{", " = "])
        old = replace(new, body=new.body[:at] + damage + new.body[at + rng.choice([0, 30]) :])
        assert form(named_after(new, old).body) == new.body


def test_a_gradients_op_counter_does_not_rewrite_comments_but_a_layers_name_does():
    def commented(origin):
        return snapshot(module(f'ROOT a = {V} sine(x), metadata={{op_name="{origin}"}}'))

    old = commented("gradient_tape/dense_1/mul_7/Mul")
    assert named_after(commented("gradient_tape/dense_1/mul_8/Mul"), old) == old
    assert named_after(new := commented("gradient_tape/dense_2/mul_7/Mul"), old) == new
