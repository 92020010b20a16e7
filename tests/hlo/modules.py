"""Modules for tests: real samples, small ones written in place, and random ones."""

import random
from dataclasses import replace
from pathlib import Path

from xla_golden.hlo import Instruction, Module, Snapshot, review_form
from xla_golden.hlo.module import Computation

SAMPLES = {path.stem: path.read_text() for path in sorted(Path(__file__).parent.glob("samples/*"))}
V = "f32[4]{0}"
ADD = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}"


def module(*lines, header="", before=""):
    """An entry with the parameters `x` and `y`, and then the given lines."""
    body = "\n".join([f"x = {V} parameter(0)", f"y = {V} parameter(1)", *lines])
    return f"HloModule m{header}\n{before}\nENTRY e {{\n{body}\n}}\n"


def form(text, **names):
    return review_form(text, **names).text


def snapshot(text, notes=None, **names):
    review = review_form(text, **names)
    return Snapshot(review.text, notes or {}, review.origins)


def scrambled(parsed, rng):
    """The module's text, with other names, order and metadata."""
    numbers = iter(rng.sample(range(10**6), 10**4))
    titles = {name: f"c.{next(numbers)}" for name in parsed.computations}
    blocks = []
    for computation in parsed.computations.values():
        names = {name: f"%i.{next(numbers)}" for name in computation.instructions}
        lines = [
            ("ROOT " if name == computation.root else "") + _line(each, names, titles, rng)
            for name, each in computation.instructions.items()
        ]
        rng.shuffle(lines)
        entry = "ENTRY " if computation.name == parsed.entry else ""
        blocks.append("\n".join([f"{entry}%{titles[computation.name]} {{", *lines, "}"]))
    rng.shuffle(blocks)
    header = "".join(f", {key}={value}" for key, value in parsed.attributes)
    return "\n".join([f"HloModule m{next(numbers)}{header}", *blocks])


def _line(each, names, titles, rng):
    operands = [names[a] + b + c for a, b, c in (name.partition("#") for name in each.operands)]
    pairs = [f"{key}={value}" for key, value in each.attributes]
    pairs += [f"{key}={{{', '.join('%' + titles[n] for n in to)}}}" for key, to in each.calls]
    if each.after:
        after = [names[name] for name in rng.sample(each.after, len(each.after))]
        pairs.append(f"control-predecessors={{{', '.join(after)}}}")
    pairs.append(f'metadata={{op_name="op{rng.random()}" source_line={rng.randrange(99)}}}')
    rng.shuffle(pairs)
    inside = each.literal or ", ".join(operands)
    return f"{names[each.name]} = {each.shape} {each.opcode}({inside}), {', '.join(pairs)}"


def with_instruction(parsed, computation, each):
    changed = replace(computation, instructions={**computation.instructions, each.name: each})
    return replace(parsed, computations={**parsed.computations, computation.name: changed})


def random_module(seed):
    """Few kinds of op, so that equal instructions, unused ones and shared callees abound."""
    rng = random.Random(seed)
    computations = {}
    for number in range(rng.randint(1, 4)):
        made = [Instruction(f"p{n}", V, "parameter", literal=str(n)) for n in range(2)]
        for position in range(rng.randint(1, 12)):
            name, names = f"v{position}", [each.name for each in made]
            pair = tuple(rng.choices(names, k=2))
            choices = [
                Instruction(name, "f32[]", "constant", literal=rng.choice(["0", "-0"])),
                Instruction(name, V, "broadcast", (names[-1],), "", (("dimensions", "{}"),)),
                Instruction(name, V, "negate", pair[:1]),
                Instruction(name, V, "subtract", pair),
                Instruction(name, V, "subtract", pair, after=tuple(rng.sample(names, 2))),
            ]
            for opcode, role in (("fusion", "calls"), ("map", "to_apply")) if number else ():
                calls = ((role, (rng.choice(list(computations)),)),)
                choices.append(Instruction(name, V, opcode, pair, calls=calls))
            made.append(rng.choice(choices))
        root = rng.choice(made[-3:]).name
        computations[f"c{number}"] = Computation(f"c{number}", {i.name: i for i in made}, root)
    return Module("random", (), computations, f"c{number}")
