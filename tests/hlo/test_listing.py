"""The shorthands for fusions lose nothing: what is computed where can be read back."""

import random

import pytest
from hlo.modules import V, form, module, scrambled

from xla_golden.hlo import HloSyntaxError, parse, parser


def randomly_fused(rng):
    """One graph, cut into fusions that each repeat a random part of it."""
    graph, stored, callees, lines = {}, ["x", "y"], [], ["outer = f32[] constant(0.5)"]
    for number in range(10):
        name = f"v{number}"
        graph[name] = rng.choices(["x", "y", "half", *graph][-4:], k=2)
        if number < 9 and rng.random() < 0.5:
            continue
        operands, members, pending = [], [], [name]
        for each in pending:
            if each == "half" and rng.random() < 0.5:
                operands.append("outer")
                members.append(f"half = {V} broadcast(outer), dimensions={{}}")
            elif each == "half":
                members += ["c = f32[] constant(0.5)", f"half = {V} broadcast(c), dimensions={{}}"]
            elif each in stored and (each not in graph or rng.random() < 0.6):
                operands.append(each)
            else:
                root = "ROOT " if each == name else ""
                members.append(f"{root}{each} = {V} subtract({', '.join(graph[each])})")
                pending += [other for other in dict.fromkeys(graph[each]) if other not in pending]
        rng.shuffle(operands)
        for n, each in enumerate(operands):
            members.append(f"{each} = {'f32[]' if each == 'outer' else V} parameter({n})")
        callees.append("\n".join([f"f{number} {{", *members, "}"]))
        lines.append(f"{name} = {V} fusion({', '.join(operands)}), kind=kLoop, calls=f{number}")
        stored.append(name)
    return module(*lines, before="\n".join(callees))


def expressions(text):
    """Every value of the entry as a formula, with brackets around what one fusion computes."""
    parsed = parse(text)

    def formulas(computation, arguments):
        found = {}
        for name, each in computation.instructions.items():
            operands = [found[operand] for operand in each.operands]
            if each.opcode == "parameter":
                found[name] = arguments[int(each.literal)]
            elif each.opcode == "fusion":
                callee = parsed.computations[each.callees()[0]]
                arguments_of = [f"<{operand}>" for operand in operands]
                found[name] = f"[{formulas(callee, arguments_of)[callee.root]}]"
            else:
                found[name] = f"{each.opcode}({each.literal}{','.join(operands)})"
        return found

    return sorted(formulas(parsed.computations[parsed.entry], "xy").values())


def test_repeated_ops_can_be_read_back(seeds=range(150)):
    shortened = shared = 0
    for seed in seeds:
        rng = random.Random(seed)
        text = randomly_fused(rng)
        canonical = form(text)
        shortened += "fusion(*)" in canonical
        shared += "OPERAND" in canonical
        assert expressions(canonical) == expressions(text), seed
        assert form(canonical) == canonical == form(scrambled(parse(text), rng)), seed
    assert shortened > len(seeds) / 2
    assert shared > len(seeds) / 5


def scaled(first, second):
    """A fusion that broadcasts two equal scalars, each its own or an operand."""
    scalars = zip("ab", (first, second), strict=True)
    members = [
        f"{n} = f32[] {kind}\n{n}s = {V} broadcast({n}), dimensions={{}}" for n, kind in scalars
    ]
    callee = f"""f {{\nv = {V} parameter(0)\n{chr(10).join(members)}
        m = {V} multiply(v, as)\nROOT r = {V} add(m, bs)\n}}"""
    outer = ["c", "d"][: (first + second).count("parameter")]
    fusion = f"r = {V} fusion({', '.join(['x', *outer])}), kind=kLoop, calls=f"
    return module("c = f32[] constant(2)", "d = f32[] constant(2)", fusion, before=callee)


def test_an_operand_is_never_confused_with_an_equal_constant():
    own, first, second = "constant(2)", "parameter(1)", "parameter(2)"
    texts = [scaled(*pair) for pair in ((own, own), (first, own), (own, first), (first, second))]
    assert len(set(map(form, texts))) == len(texts)
    for text in texts:
        assert expressions(form(text)) == expressions(text)


@pytest.mark.parametrize("name", ["x", "absent", "unused"])
def test_an_operand_line_must_name_a_constant_that_the_fusion_uses(name):
    fusion = f"f = {V} fusion(*) {{\nOPERAND %{name}\nROOT r = {V} negate(x)\n}}"
    with pytest.raises(HloSyntaxError, match="must be a constant that the fusion uses"):
        parse(module("unused = f32[] constant(1)", fusion))


def test_a_text_that_unfolds_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(parser, "MAX_REPEATS", 100)
    chain = [f"v{n + 1} = {V} negate(v{n})" for n in range(20)]
    first = [f"f = {V} fusion(x) {{", f"ROOT v0 = {V} negate(x)", *chain, "}"]
    again = [f"f{n} = {V} fusion(*) {{\nROOT r = {V} negate(v20)\n}}" for n in range(3)]
    assert len(parse(module(*first, *again[:2])).computations) == 4
    with pytest.raises(HloSyntaxError, match="fusions repeat more than 100 "):
        parse(module(*first, *again))
