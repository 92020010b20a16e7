import random

import pytest
from hlo.modules import ADD, SAMPLES, V, form, module, snapshot

from xla_golden.hlo import HloSyntaxError, Snapshot, bounded_diff, compare, parse


def root(text):
    parsed = parse(text)
    entry = parsed.computations[parsed.entry]
    return entry.instructions[entry.root]


@pytest.mark.parametrize("name", SAMPLES)
def test_reads_every_instruction_of_real_output(name):
    lines = [line for line in SAMPLES[name].splitlines() if line.startswith("  ")]
    parsed = parse(SAMPLES[name])
    assert sum(len(each.instructions) for each in parsed.computations.values()) == len(lines)


def test_reads_the_parts_of_an_instruction():
    shape = "(s32[<=3]{0:T(128)S(1)}, (token[], f32[?]))"
    each = root(
        module(
            f"t = ({V}, {V}) tuple(x, y)",
            f"ROOT %r.1 = {shape} novel(({V}, {V}) %t, /*index=1*/{V} %t#1), to_apply=add,"
            r' window={size=3 pad=1_1}, metadata={op_name="caf\303\251 \"}\""},'
            ' backend_config={"a":{"b":["}, c=("]}}, control-predecessors={%x}  // a, "comment',
            before=ADD,
        )
    )
    assert (each.name, each.shape, each.operands) == ("r.1", shape, ("t", "t#1"))
    assert dict(each.attributes) == {
        "window": "{size=3 pad=1_1}",
        "backend_config": '{"a":{"b":["}, c=("]}}',
    }
    assert (each.callees(), each.after, each.origin) == (["add"], ("x",), 'café "}"')


def test_a_statement_may_span_lines():
    each = root(module("c = f32[2,1] constant({", "{1},", " /*i0=1*/{2} }), a={", '"b":1', "}"))
    assert (each.literal, each.attributes) == ("{ {1}, {2} }", (("a", '{ "b":1 }'),))


def test_windows_line_ends_and_a_byte_order_mark_change_nothing():
    assert form("\ufeff" + SAMPLES["gpu"].replace("\n", "\r\n")) == form(SAMPLES["gpu"])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "expected 'HloModule'"),
        ("HloModule m\n" + ADD, 2, "no ENTRY"),
        (module() + "ENTRY f {", 7, "second ENTRY"),
        (module().removesuffix("}\n"), 5, "cut short"),
        (module("what"), 6, "expected an instruction"),
        (module("z = f32 negate(x)"), 6, "'f32' is not a shape"),
        (module(f"z = {V} negate(q)"), 6, "'q' is not defined"),
        (module(f"z = {V} negate(z)"), 6, "depends on itself"),
        (module(f"x = {V} negate(y)"), 6, "defined twice"),
        (module(f"z = {V} parameter(5)"), 6, "expected parameter 2"),
        (module(f"z = {V} call(x), to_apply=q"), 6, "'q' is not defined"),
        (module(before="f {\nz = f32[] call(), to_apply=f\n}"), 3, "calls itself"),
        (module(f"z = {V} negate(x) junk"), 6, "expected ','"),
        (module(f"z = {V} negate(x), junk"), 6, "key=value"),
        (module(f'z = {V} negate(x), a="b'), 6, "string is not closed"),
        (module(f"z = {V} negate(x), a={{]"), 6, "unexpected ']'"),
        (module(f"z = {V} negate(x), a={'[' * 9999}{']' * 9999}"), 6, "more than 200 deep"),
        (module(f"z = {'(' * 9999}{')' * 9999} tuple()"), 6, "more than 200 deep"),
        (module(f"z = {V} constant({'{' * 9999}{'}' * 9999})"), 6, "more than 200 deep"),
        (module(f"ROOT a = {V} negate(x)", f"ROOT b = {V} negate(x)"), 8, "exactly one ROOT"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_errors_name_the_line_and_cause(text, line, cause):
    with pytest.raises(HloSyntaxError, match=f"^line {line}: ") as caught:
        parse(text)
    assert caught.value.line == line
    assert cause in caught.value.cause


def damaged(text, rng):
    pieces = [
        *'(){}[],"%#=\\/* \n0',
        "ROOT ",
        "ENTRY ",
        "#1",
        "{...}",
        " {\n",
        "\x00",
        "²",
        "\ud800",
    ]
    for _ in range(rng.randint(1, 2)):
        start, other = rng.randrange(len(text)), rng.randrange(len(text))
        words = text[other:].split(" ", 3)[1:3] or [""]
        filler = rng.choice(["", rng.choice(pieces), rng.choice(words), text[other : other + 90]])
        if rng.random() < 0.4:  # whole words, which more often leaves text that parses
            start = text.rfind(" ", 0, start) + 1
            text = text[:start] + filler + text[max(text.find(" ", start), start) :]
        else:
            text = text[:start] + filler + text[start + rng.choice([0, 1, 1, 9]) :]
    return text


@pytest.mark.parametrize("name", ["gpu", "jaxlib_lowered"])
@pytest.mark.parametrize("stage", ["raw", "rendered"])
def test_damaged_text_is_read_or_refused_and_nothing_else(name, stage, rounds=120):
    rng, original = random.Random(name + stage), snapshot(SAMPLES[name])
    refused = 0
    for _ in range(rounds):
        text = damaged(SAMPLES[name] if stage == "raw" else original.render(), rng)
        try:
            other = snapshot(text) if stage == "raw" else Snapshot.parse(text)
            assert bool(compare(original, other).changes) == (other.body != original.body)
            bounded_diff(original, other)
            canonical = form(text)
        except HloSyntaxError:
            refused += 1
        else:
            assert form(canonical) == canonical
    assert 0 < refused < rounds
