import pytest
from hlo.modules import SAMPLES, V, module, snapshot

from xla_golden.hlo import Snapshot, compare

M = "f32[4,4]{1,0}"
NAMES = ["input.0", "kernel", "bias"]
PARAMETERS = f"x = {M} parameter(0)\nk = {M} parameter(1)\nb = {V} parameter(2)"
DENSE = f"""\
d = {M} dot(x, k), lhs_contracting_dims={{1}}, metadata={{op_name="block_2/dense/MatMul"}}
w = {M} broadcast(b), dimensions={{1}}, metadata={{op_name="block_2/dense/BiasAdd"}}
a = {M} add(d, w), metadata={{op_name="block_2/dense/BiasAdd"}}"""
REST = f"""\
t = {M} tanh(a), metadata={{op_name="block_2/act/Tanh"}}
c = f32[] constant(0.5)
h = {M} broadcast(c), dimensions={{}}
s = {M} subtract(t, h), metadata={{op_name="shift/Sub"}}
e = {M} dot(s, k), lhs_contracting_dims={{1}}, metadata={{op_name="head/MatMul"}}
r = ({M}) tuple(e)"""
PLAIN = f"HloModule m\nENTRY e {{\n{PARAMETERS}\n{DENSE}\n{REST}\n}}"
FUSED = PLAIN.replace(DENSE, f"a = {M} fusion(x, k, b), kind=kOutput, calls=f").replace(
    "ENTRY", f"f {{\n{PARAMETERS}\n{DENSE}\n}}\nENTRY"
)
DONATED = PLAIN.replace(
    "HloModule m", "HloModule m, input_output_alias={ {0}: (1, {}, may-alias) }"
)


def edited(*pairs, text=PLAIN):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def changes(old, new, names=NAMES):
    return compare(snapshot(old, parameters=NAMES), snapshot(new, parameters=names)).changes


COPIES = f"u = {M} copy(e)\nv = {M} copy(u)\nz = {M} copy(v)\nr = ({M}) tuple(z)"
COPIED = edited(f"r = ({M}) tuple(e)", COPIES)
EXP = f'u = {M} exponential(t), metadata={{op_name="extra/Exp"}}\nc = '
LONGER = edited("c = ", EXP, "(t, h)", "(u, h)")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            FUSED,
            PLAIN,
            ["`block_2/dense`: the dot is no longer fused with its bias add", "1 fewer fusion"],
        ),
        (
            PLAIN,
            FUSED,
            ["`block_2/dense`: the dot is now fused with its bias add", "1 more fusion"],
        ),
        (
            FUSED,
            edited("kOutput", "kCustom", text=FUSED),
            ["kind kOutput → kCustom in 1 fusion (`block_2/dense`)"],
        ),
        (PLAIN, COPIED, ["3 new copies (`head`, `result.0`)"]),
        (
            PLAIN,
            edited(f"{M} dot", "bf16[4,4]{1,0} dot"),
            ["f32 → bf16 in 2 dots (`block_2/dense`, `head`)"],
        ),
        (DONATED, PLAIN, ["`kernel` is no longer donated"]),
        (PLAIN, DONATED, ["`kernel` is now donated"]),
        (PLAIN, LONGER, ["1 new exponential (`extra`)"]),
        (LONGER, PLAIN, ["1 exponential removed (`extra`)"]),
        (PLAIN, edited("tanh(", "sine("), ["`block_2/act`: the tanh became a sine"]),
        (PLAIN, edited("(0.5)", "(-0)"), ["`shift`: the constant 0.5 is now -0"]),
        (PLAIN, edited("(t, h)", "(h, t)"), ["operands swapped in 1 subtract (`shift`)"]),
        (
            PLAIN,
            edited("dot(s, k)", "dot(s, x)"),
            ["`head`: the dot now reads `input.0` instead of `kernel`"],
        ),
        (
            PLAIN,
            edited(f"{M} tanh", "f32[4,4]{0,1} tanh"),
            ["layout {1,0} → {0,1} in 1 tanh (`block_2/act`)"],
        ),
        (
            edited("dot(s, k)", 'dot(s, k), backend_config={"a":{"b":1,"c":2}}'),
            edited("dot(s, k)", 'dot(s, k), backend_config={"a":{"b":1,"c":3}}'),
            ["backend_config.a.c 2 → 3 in 1 dot (`head`)"],
        ),
        (PLAIN, edited(f"b = {V}", "b = f16[4]{0}"), ["`bias` went from f32[4] to f16[4]"]),
        (
            PLAIN,
            edited(f"({M}) tuple(e)", f"({M}, {M}) tuple(e, t)"),
            ["`result.1` is new among the results"],
        ),
        (PLAIN, edited("Module m", "Module m, a=2"), ["the module's a: unset → 2"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_says_what_happened_and_nothing_else(old, new, expected):
    assert [change.text for change in changes(old, new)] == expected


def test_an_op_that_lost_its_metadata_is_still_the_same_op():
    new = edited(', metadata={op_name="head/MatMul"}', ", a=1")
    assert [change.group for change in changes(PLAIN, new)] == ["a changed in dots"]


def test_a_renamed_weight_is_one_change():
    [change] = changes(PLAIN, PLAIN, ["input.0", "weights", "bias"])
    assert change.text == "`kernel` is now called `weights`"


def test_changes_are_ranked_and_their_groups_hold_no_names_or_counts():
    old = edited("Module m", "Module m, buffer_donor={ (1, {}) }", text=FUSED)
    found = changes(old, edited(f"{M} dot", "bf16[4,4]{1,0} dot", text=COPIED))
    assert [(change.kind, change.group) for change in found] == [
        ("donation", "a parameter is no longer donated"),
        ("precision", "f32 → bf16 in dots"),
        ("fusion", "the dot is no longer fused with its bias add"),
        ("copies", "new copies"),
        ("plumbing", "fewer fusions"),
    ]


def test_the_summary_has_changes_figures_and_cause():
    notes = {"program": "a", "compiler": "tensorflow 2.21.0", "flags": "--a --b", "flops": "1000"}
    now = {**notes, "compiler": "tensorflow 2.22.0", "flags": "--b --c", "flops": "1100"}
    comparison = compare(snapshot(FUSED, notes), snapshot(COPIED, {**now, "temp_bytes": "64"}))
    assert ("FLOPs", 304, 304) in comparison.figures  # counted from the text, whatever is noted
    assert comparison.summary(limit=1).splitlines() == [
        "- `block_2/dense`: the dot is no longer fused with its bias add",
        "- and 2 more changes",
        "instructions 8 → 11; fusions 1 → 0; copies 0 → 3; bytes accessed 788 → 1,428 (+81.2%);"
        " temporary memory unknown → 64",
        "Only the compiler changed: the lowered program is the same."
        " Compiler: tensorflow 2.21.0 → tensorflow 2.22.0. Flags added: --c. Flags removed: --a.",
    ]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("b", "model or its lowering changed"),
        ("a", "another kind of machine"),
        ("", "not recorded"),
    ],
)
def test_the_cause_follows_the_program_note(program, cause):
    old, new = snapshot(PLAIN, {"program": "a"}), snapshot(FUSED, {"program": program})
    assert cause in compare(old, new).cause


@pytest.mark.parametrize("name", SAMPLES)
def test_only_equal_bodies_have_no_changes(name):
    old = snapshot(SAMPLES[name])
    assert compare(old, old).changes == ()
    assert [
        change.kind for change in compare(old, Snapshot(old.body + "\n", {}, old.origins)).changes
    ] == ["other"]
    assert [change.kind for change in compare(Snapshot(old.body[:-9]), old).changes] == [
        "unreadable"
    ]


def test_names_from_a_model_cannot_steer_the_terminal():
    old = snapshot(module(), {"compiler": "\x1b[2J"}, parameters=["a\x1b[2J\nb"])
    lines = compare(old, snapshot(module(), parameters=["c"])).summary().split("\n")
    assert lines[0] == r"- `a\u001b[2J\nb` is now called `c`"
    assert all(line.isprintable() for line in lines)
