"""Recognizes weights and inputs that only have new names, and gives a golden those names.

Weights are paired by where the program first uses them. A pairing excuses nothing: the data, the
HLO and the outputs are all compared under it, so a wrong one can only make a check fail.
"""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import TypeVar

from xla_golden import hlo
from xla_golden.hlo.syntax import quote
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Data
from xla_golden.numerics.generate import digest, seed_of, shared
from xla_golden.protos.lowered import input_set_prefix
from xla_golden.store.golden import Golden
from xla_golden.verdict.finding import Finding

T = TypeVar("T")
#: As in Keras' `dense_2`, and in our own `Variable#2`.
_COUNTER = re.compile(r"[_#]\d+(?![^\W_])")
_KEY = re.compile(r"\.(?!\d+(?:\.|$))[^.]*")


@dataclass(frozen=True)
class Renamed:
    """A golden under the names that its weights have now."""

    golden: Golden
    #: The new name for each old one.
    weights: Mapping[str, str]

    def __str__(self) -> str:
        (old, new), others = next(iter(self.weights.items())), len(self.weights) - 1
        return f"'{old}' → '{new}'" + (f" and {others} more" if others else "")


def has_other_names(golden: Golden, data: Data) -> bool:
    """Whether the data have the golden's number of weights or inputs, but not its names."""
    pairs = (_forms(golden.data), _forms(data)), (golden.data.inputs, data.inputs)
    return any(len(old) == len(new) and old.keys() != new.keys() for old, new in pairs)


def find(golden: Golden, data: Data, program: str, idle: Set[str] = frozenset()) -> Renamed | None:
    """Returns None unless weights were renamed. `program` is the new one, in review form.

    `idle` are the names of layers and variables that exist, and that the program does not use.
    If an old name is among them, the program has turned to another layer, and nothing was renamed.
    """
    if not has_other_names(golden, data):
        return None
    before, after = _in_order_of_use(golden.data, golden.hlo), _in_order_of_use(data, program)
    # Keras sorts some things by name, so a new name can move a weight past those that kept theirs.
    gone = {name: form for name, form in before.items() if name not in after}
    come = {name: form for name, form in after.items() if name not in before}
    kept = {name: name for name in before if name in after}
    pairs = _paired(before, after, {}) or _paired(gone, come, kept)
    weights = {old: new for old, new in pairs.items() if old != new}
    given_up = {
        part
        for old, new in weights.items()
        for part in old.split("/")
        if part not in new.split("/")
    }
    if not idle.isdisjoint({*weights, *given_up}):
        return None
    if weights and not {*golden.data.inputs, *golden.lowered.results}.difference(before).isdisjoint(
        after
    ):
        return None  # a weight has taken the name of an input or an output
    if not (weights := weights | _new_keys(golden, data, program)):
        return None
    weights |= _results_that_follow(golden, weights, program)
    renamed = _with_names(_with_input_recipes(golden, data, weights), weights)
    if hlo.same_program(renamed.hlo, program):
        renamed = replace(renamed, hlo=program)
    return Renamed(renamed, weights)


def _new_keys(golden: Golden, data: Data, program: str) -> dict[str, str]:
    """Pairs the inputs whose keys in a dict have changed, as a jitted function's weights can."""
    sides = []
    for own, text, others in ((golden.data, golden.hlo, data), (data, program, golden.data)):
        used = [name for name in hlo.parameters_by_use(text) if name in own.inputs]
        sets = [f"{input_set_prefix(i)}{n}" for i in range(golden.lowered.more) for n in used]
        names = (n for n in dict.fromkeys([*used, *sets, *own.inputs]) if n in own.inputs)
        # Each keeps its positions in the arguments, its type and its shape.
        sides.append(
            {
                name: (_KEY.sub(".", name), dtypes.describe(own.inputs[name]))
                for name in names
                if name not in others.inputs
            }
        )
    gone, come = sides
    pairs = dict(zip(gone, come, strict=True)) if [*gone.values()] == [*come.values()] else {}
    # A key that is still there, on another array, means that the arrays were rewired.
    keys = [list(zip(old.split("."), new.split("."), strict=False)) for old, new in pairs.items()]
    given_up = {(depth, a) for each in keys for depth, (a, b) in enumerate(each) if a != b}
    taken = {(depth, b) for each in keys for depth, (a, b) in enumerate(each) if a != b}
    return pairs if given_up.isdisjoint(taken) else {}


def _with_input_recipes(golden: Golden, data: Data, names: Mapping[str, str]) -> Golden:
    """A golden holds a small generated input without its recipe, which a new name would seed."""
    recipes = dict(golden.data.recipes)
    for old in (each for each in golden.data.inputs if names.get(each) in data.recipes):
        recipe = replace(data.recipes[names[old]], seed=seed_of(golden.seed, old))
        if old not in recipes and digest(shared(recipe)) == digest(golden.data.inputs[old]):
            recipes[old] = recipe
    return replace(golden, data=replace(golden.data, recipes=recipes))


def _results_that_follow(golden: Golden, names: Mapping[str, str], program: str) -> dict[str, str]:
    """Returns the outputs that took an input's new key, as its gradient does."""
    keys = {
        old_key: new_key
        for old, new in names.items()
        if old in golden.data.inputs
        for old_key, new_key in zip(old.split("."), new.split("."), strict=False)
    }
    results = {n: ".".join(keys.get(e, e) for e in n.split(".")) for n in golden.lowered.results}
    return {a: b for a, b in results.items() if quote(a) not in program and quote(b) in program}


def _structure_with(structure: str, results: Mapping[str, str]) -> str:
    """Gives the containers of renamed outputs their new keys."""
    keys = {
        a: b
        for old, new in results.items()
        for a, b in zip(old.split("."), new.split("."), strict=False)
    }
    lines = (re.split("(?=:| = )", line, maxsplit=1) for line in structure.splitlines())
    renamed = (
        ".".join(keys.get(e, e) for e in path.split(".")) + "".join(rest) for path, *rest in lines
    )
    return "\n".join(renamed)


def output_names(old: Golden, new: Golden) -> dict[str, str]:
    """Returns the new name of each output. An updated weight is an output after some steps."""
    return dict(zip(old.outputs, new.outputs, strict=True))


def _forms(data: Data) -> dict[str, tuple[str, tuple[int, ...]]]:
    held = {name: (array.dtype.name, array.shape) for name, array in data.weights.items()}
    return held | {name: (pin.dtype, pin.shape) for name, pin in data.pins.items()}


def _in_order_of_use(data: Data, program: str) -> dict[str, object]:
    """Returns each weight's type and shape. Unused weights come last."""
    forms = _forms(data)
    names = [*hlo.parameters_by_use(program), *sorted(forms, key=lambda name: (forms[name], name))]
    return {name: forms[name] for name in names if name in forms}


def _paired(
    before: Mapping[str, object], after: Mapping[str, object], kept: dict[str, str]
) -> dict[str, str]:
    """Pairs the names in their order, beside the `kept` pairs. Gives nothing if they do not fit."""
    pairs = dict(zip(before, after, strict=True)) | kept
    return {} if list(before.values()) != list(after.values()) or _trade_places(pairs) else pairs


def _trade_places(pairs: Mapping[str, str]) -> bool:
    """Whether one layer's name has passed to another, which means that they were rewired.

    Numbering may shift, if it keeps its order: once `dense` has a name, `dense_1` becomes `dense`.
    """
    layers = {
        pair
        for old, new in pairs.items()
        for pair in zip(reversed(old.split("/")), reversed(new.split("/")), strict=False)
    }
    given_up = {old for old, new in layers if old != new}
    for stem in {_COUNTER.sub("", new) for old, new in layers if old != new and new in given_up}:
        numbered = sorted(
            ((len(old), old), (len(new), new))
            for old, new in layers
            if _COUNTER.sub("", old) == stem == _COUNTER.sub("", new)
        )
        olds, news = [old for old, _ in numbered], [new for _, new in numbered]
        if olds == news or news != sorted(news):
            return True
    return False


def _with_names(golden: Golden, weights: Mapping[str, str]) -> Golden:
    old, data, budgets = golden.lowered, golden.data, golden.budgets
    lowered = replace(
        old,
        parameters=_each(old.parameters, weights),
        results=_each(old.results, weights),
        aliases=_keys({name: weights.get(of, of) for name, of in old.aliases.items()}, weights),
    )
    outputs = dict(zip(old.sources(), lowered.sources(), strict=True))
    returned = {n: weights[n] for n in old.results if n in weights and n not in data.weights}
    return replace(
        golden,
        data=Data(
            _keys(data.inputs, weights),
            dict(sorted(_keys(data.weights, weights).items())),
            _keys(data.recipes, weights),
            _keys(data.pins, weights),
        ),
        lowered=lowered,
        hlo=hlo.relabelled(hlo.Snapshot(golden.hlo), weights).body,
        outputs=_keys(golden.outputs, outputs),
        budgets=replace(
            budgets,
            limits={precision: _keys(own, outputs) for precision, own in budgets.limits.items()},
            signed_zeros=_each(budgets.signed_zeros, outputs),
            outliers=_keys(budgets.outliers, outputs),
            candidates={each: _keys(own, outputs) for each, own in budgets.candidates.items()},
        ),
        findings=tuple(_about(finding, outputs) for finding in golden.findings),
        sketches=_keys(golden.sketches, outputs),
        structure=_structure_with(golden.structure, returned),
    )


def _each(names: tuple[str, ...], new: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(new.get(name, name) for name in names)


def _keys(values: Mapping[str, T], new: Mapping[str, str]) -> dict[str, T]:
    return {new.get(name, name): value for name, value in values.items()}


def _about(finding: Finding, outputs: Mapping[str, str]) -> Finding:
    if (new := outputs.get(finding.output or "")) is None:
        return finding
    message = finding.message.replace(f"'{finding.output}'", f"'{new}'")
    return replace(finding, output=new, message=message)
