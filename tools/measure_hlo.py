"""Measures the review form: `python tools/measure_hlo.py [time|lines|twins|share]`, by default all.

time   CPU time against module size, up to 100,000 instructions
lines  lines that `git diff` shows for one op added to a Keras transformer, at every place
twins  lines of diff for edits to programs that repeat themselves, up to 20,000 ops
share  the review form's time as a share of tracing and compiling
"""

import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from xla_golden.hlo import Snapshot, bounded_diff, compare, named_after, review_form, same_program
from xla_golden.hlo.matching import graph

STAGES = ("hlo", "optimized_hlo")
LIMITS = {"hlo": 12, "optimized_hlo": 40}
PLACES = ("entering", "attended", "middle", "branch", "hidden", "end")
OPS = ("tanh", "relu", "square", "dense")


class Edit(NamedTuple):
    op: str
    block: int
    place: str


class Lowered(NamedTuple):
    texts: dict[str, str]
    parameters: list[str]
    seconds: float


def lower_transformer(blocks: int, edit: Edit | None = None, norm: str = "pre") -> Lowered:
    """`norm` puts each layer norm before its branch ("pre") or after the residual add ("post")."""
    import keras
    import tensorflow as tf

    ops: dict[str, Callable[[Any], Any]] = {
        "tanh": keras.ops.tanh,
        "relu": keras.ops.relu,
        "scale": lambda x: x * 0.5,
        "square": lambda x: x * x,
        "dense": lambda x: keras.layers.Dense(x.shape[-1], name="extra")(x),
    }

    def at(block: int, place: str, x: Any) -> Any:
        return ops[edit.op](x) if edit and edit[1:] == (block, place) else x

    def normed(when: str, name: str, x: Any) -> Any:
        return keras.layers.LayerNormalization(name=name)(x) if when == norm else x

    first = x = keras.Input((8, 16), batch_size=2)
    for n in range(blocks):
        h = at(n, "entering", normed("pre", f"block{n}_norm", x))
        h = keras.layers.MultiHeadAttention(2, 8, name=f"block{n}_attention")(h, h)
        x = at(n, "middle", normed("post", f"block{n}_norm", x + at(n, "attended", h)))
        h = normed("pre", f"block{n}_mlp_norm", at(n, "branch", x))
        h = at(n, "hidden", keras.layers.Dense(32, activation="gelu", name=f"block{n}_up")(h))
        h = keras.layers.Dense(16, name=f"block{n}_down")(h)
        x = at(n, "end", normed("post", f"block{n}_mlp_norm", x + h))
    model = keras.Model(first, x, name="model")

    start = time.process_time()
    function, example = tf.function(lambda x: model(x), jit_compile=True), tf.ones((2, 8, 16))
    stages = function.experimental_get_compiler_ir(example)
    texts = {stage: stages(stage=stage) for stage in STAGES}
    seconds = time.process_time() - start
    paths = {id(weight.value.handle): weight.path for weight in model.weights}
    captured = function.get_concrete_function(example).captured_inputs
    return Lowered(texts, ["input.0", *(paths[id(handle)] for handle in captured)], seconds)


BLOCK = ("sin", "scale", "tanh", "shift")


def chain_edits(ops: int) -> dict[str, list[str]]:
    """A chain of so many ops, as "none", and what each edit makes of it."""
    chain = list(BLOCK * (ops // len(BLOCK)))
    early, middle, late = (len(BLOCK) * (ops * n // (4 * len(BLOCK))) for n in (1, 2, 3))

    def edited(*edits: tuple[int, int, Sequence[str]]) -> list[str]:
        steps = chain.copy()
        for start, removed, added in sorted(edits, reverse=True):
            steps[start : start + removed] = added
        return steps

    return {
        "none": chain,
        "change an op": edited((middle, 1, ["cos"])),
        "insert a block": edited((middle, 0, ["cos", "scale", "sin", "shift"])),
        "delete a block": edited((middle, len(BLOCK), [])),
        "three edits": edited((early, 1, ["cos"]), (middle, 0, ["tanh"]), (late, 1, [])),
    }


def lower_chain(steps: Sequence[str]) -> Lowered:
    import tensorflow as tf

    ops: dict[str, Callable[[Any], Any]] = {
        "sin": tf.sin,
        "cos": tf.cos,
        "tanh": tf.tanh,
        "scale": lambda x: x * 1.5,
        "shift": lambda x: x + 0.25,
    }

    def chain(x: Any) -> Any:
        for step in steps:
            x = ops[step](x)
        return x

    start = time.process_time()
    function = tf.function(chain, jit_compile=True, autograph=False)
    stages = function.experimental_get_compiler_ir(tf.ones((8, 8)))
    texts = {stage: stages(stage=stage) for stage in STAGES}
    return Lowered(texts, ["input.0"], time.process_time() - start)


def snapshot(lowered: Lowered, stage: str) -> Snapshot:
    """With notes that differ whenever the program does, as real ones may."""
    review = review_form(lowered.texts[stage], parameters=lowered.parameters)
    program = hashlib.sha256(review.text.encode()).hexdigest()
    costs = dict.fromkeys(("flops", "bytes_accessed", "temp_bytes"), str(len(review.text)))
    return Snapshot(review.text, {"program": program, **costs}, review.origins)


def changed_lines(old: Snapshot, new: Snapshot) -> int:
    """Added plus removed, by git's default algorithm."""
    with tempfile.TemporaryDirectory() as folder:
        for name, each in (("old", old), ("new", new)):
            Path(folder, name).write_text(each.render(), encoding="utf-8")
        command = ["git", "diff", "--no-index", "--diff-algorithm=myers", "--numstat", "old", "new"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 1:
        raise RuntimeError(f"git saw no difference: {done.stderr}")
    return sum(map(int, done.stdout.split()[:2]))


def synthetic(instructions: int, activation: str = "tanh") -> str:
    """A residual chain of dense layers, printed as TensorFlow prints it."""

    def lines() -> Iterator[str]:
        shape = "f32[8,8]{1,0}"
        yield f"HloModule synthetic\n\nENTRY %main {{\n  %x.0 = {shape} parameter(0)"
        for n in range(instructions // 5):
            tail = f', metadata={{op_type="Op" op_name="model/dense_{n}/Op" source_line={n}}}'
            dims = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
            op = activation if n % 100 == 0 else "tanh"
            yield f"  %w.{n} = {shape} parameter({n + 1})"
            yield f"  %d.{n} = {shape} dot({shape} %x.{n}, {shape} %w.{n}), {dims}{tail}"
            yield f"  %t.{n} = {shape} {op}({shape} %d.{n}){tail}"
            yield f"  %m.{n} = {shape} multiply({shape} %t.{n}, {shape} %d.{n}){tail}"
            yield f"  %x.{n + 1} = {shape} add({shape} %x.{n}, {shape} %m.{n}){tail}"
        yield "}\n"

    return "\n".join(lines())


def _seconds(function: Callable[..., object], *arguments: object) -> float:
    times = []
    for _ in range(3):
        named_after.cache_clear()
        graph.cache_clear()
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def measure_time() -> None:
    print("instructions  review_form  compare  bounded_diff  (µs per instruction)")
    for size in (1_000, 10_000, 100_000):
        text = synthetic(size)
        reviews = review_form(text), review_form(synthetic(size, "sine"))
        old, new = (Snapshot(review.text, {}, review.origins) for review in reviews)
        times = (
            _seconds(review_form, text),
            _seconds(compare, old, new),
            _seconds(bounded_diff, old, new),
        )
        print(f"{size:12,}", *(f"{seconds / size * 1e6:11.1f}" for seconds in times))


def measure_lines() -> None:
    print(f"norm blocks op     stage         {' '.join(PLACES)}")
    for blocks, norm in product((2, 10), ("pre", "post")):
        base = lower_transformer(blocks, None, norm)
        for op in OPS:
            edits = [Edit(op, blocks // 2 - 1, place) for place in PLACES]
            edited = [lower_transformer(blocks, edit, norm) for edit in edits]
            for stage in STAGES:
                old = snapshot(base, stage)
                counts = [changed_lines(old, snapshot(each, stage)) for each in edited]
                cells = (f"{n:{len(place)}}" for place, n in zip(PLACES, counts, strict=True))
                print(f"{norm:4} {blocks:6} {op:6} {stage:13}", *cells, flush=True)


def measure_twins() -> None:
    print("   ops edit           stage         own names  kept names  ours  µs: keep  same  form")
    for ops in (200, 2_000, 20_000):
        edits = chain_edits(ops)
        base = lower_chain(edits.pop("none"))
        # XLA takes minutes to compile the longest chain, so that gets only the first edit.
        for edit, steps in list(edits.items())[: 1 if ops > 2_000 else None]:
            edited = lower_chain(steps)
            for stage in STAGES:
                old, new = snapshot(base, stage), snapshot(edited, stage)
                kept = named_after(new, old)
                ours = sum(line[0] in "+-" for line in bounded_diff(old, new, 10**6).split("\n"))
                times = (
                    _seconds(named_after, new, old),
                    _seconds(same_program, kept.body, new.body),
                    _seconds(review_form, edited.texts[stage]),
                )
                print(
                    f"{ops:6} {edit:14} {stage:13} {changed_lines(old, new):9}",
                    f"{changed_lines(old, kept):11} {ours:5}    ",
                    *(f"{seconds / ops * 1e6:5.1f}" for seconds in times),
                    flush=True,
                )


def measure_share() -> None:
    lower_transformer(1)  # TensorFlow's first compile sets itself up
    for blocks in (2, 10):
        lowered = lower_transformer(blocks)
        seconds = sum(_seconds(snapshot, lowered, stage) for stage in STAGES)
        print(
            f"{blocks} blocks: both forms {seconds:.3f} s,"
            f" {seconds / lowered.seconds:.1%} of trace and compile ({lowered.seconds:.2f} s)"
        )


if __name__ == "__main__":
    measures = {
        "time": measure_time,
        "lines": measure_lines,
        "twins": measure_twins,
        "share": measure_share,
    }
    if not set(sys.argv[1:]) <= measures.keys():
        sys.exit(__doc__)
    for wanted in sys.argv[1:] or measures:
        measures[wanted]()
