import random

import pytest
from hlo.modules import (
    ADD,
    SAMPLES,
    V,
    form,
    module,
    random_module,
    scrambled,
    snapshot,
    with_instruction,
)

from xla_golden.hlo import HloSyntaxError, compare, parse, review_form

MODULES = {name: parse(text) for name, text in SAMPLES.items()}


@pytest.mark.parametrize("name", SAMPLES)
def test_names_order_and_metadata_never_change_real_output(name):
    for seed in range(3):
        assert form(scrambled(MODULES[name], random.Random(seed))) == form(SAMPLES[name])


def test_names_order_and_metadata_never_change_a_random_module(seeds=range(200)):
    for seed in seeds:
        texts = {form(scrambled(random_module(seed), random.Random(n))) for n in range(2)}
        assert len(texts) == 1, seed
        callees = [n for each in random_module(seed).computations.values() for n in each.callees()]
        if len(callees) == len(set(callees)):  # as in XLA's output, where no fusion shares its body
            assert texts == {form(*texts)}, seed


@pytest.mark.parametrize("name", SAMPLES)
def test_the_form_of_a_rendered_form_is_itself(name):
    made = snapshot(SAMPLES[name], parameters=["input.0", 'odd "name"  // {'], results=["a", "a"])
    assert form(made.render()) == made.body


def plantings(each, computation):
    yield each._replace(attributes=(*each.attributes, ("novel", "1")))
    yield each._replace(shape=each.shape.replace("[", "[7,", 1))
    if each.opcode == "constant" and "{" not in each.literal:
        yield each._replace(literal="12345")
    elif each.opcode not in ("constant", "parameter"):
        yield each._replace(opcode="novel")
    if each.operands:
        yield each._replace(operands=each.operands + each.operands[:1])
    if each.name != computation.root and each.opcode == "subtract":
        first, second = (computation.instructions[name] for name in each.inputs())
        if first.opcode == "parameter" != second.opcode and not each.after:
            yield each._replace(operands=each.operands[::-1])


def check_planted_changes(parsed, rng, count):
    before = snapshot(scrambled(parsed, rng))
    planted = [
        with_instruction(parsed, computation, changed)
        for computation in parsed.computations.values()
        for each in computation.instructions.values()
        for changed in plantings(each, computation)
        if changed != each
    ]
    for changed in rng.sample(planted, min(count, len(planted))):
        after = snapshot(scrambled(changed, rng))
        assert after.body != before.body
        assert compare(before, after).changes


@pytest.mark.parametrize("name", SAMPLES)
def test_a_change_planted_in_real_output_always_shows(name):
    check_planted_changes(MODULES[name], random.Random(name), 12)


def test_a_change_planted_in_a_random_module_always_shows():
    for seed in range(40):
        check_planted_changes(random_module(seed), random.Random(seed), 6)


def fused(operands, body="subtract(a, b)", kind="kLoop", shape=V):
    callee = f"f {{\na = {shape} parameter(0)\nb = {V} parameter(1)\nROOT c = {V} {body}\n}}"
    return module(f"r = {V} fusion({operands}), kind={kind}, calls=f", before=callee)


def test_programs_that_differ_in_one_thing_all_differ():
    one = f"r = {V} subtract(x, y)"
    texts = [
        module(one),
        module(f"r = {V} subtract(y, x)"),
        module(f"r = {V} subtract(x, x)"),
        module("r = f32[4]{0:T(128)} subtract(x, y)"),
        module("r = f32[<=4]{0} subtract(x, y)"),
        module(one + ", control-predecessors={x}"),
        module(one + ", sharding={replicated}"),
        module(one + ', a=", metadata={b}"'),
        module(one + ', a=", metadata={c}"'),
        module(one + ", frontend_attributes={a} {b}"),
        module(one + ', a="  "'),
        module(one + ', a=" "'),
        module(one + ', backend_config={"alpha":0}'),
        module(one + ', backend_config={"alpha":-0}'),
        module(one + ', backend_config={"options":{"algorithm":1}}'),
        module(one + ', backend_config={"options":{"algorithm":2}}'),
        module(f"unused = {V} negate(x)", one),
        module(one, before=ADD),
        module(one, header=", num_partitions=2"),
        module(one, header=", input_output_alias={ {}: (0, {}, may-alias) }"),
        module(one, header=", input_output_alias={ {}: (1, {}, may-alias) }"),
        module(one, header=", input_output_alias={ {}: (1, {}, must-alias) }"),
        module(one, header=", buffer_donor={ (1, {}) }"),
        module(one, header=f", entry_computation_layout={{({V}, f32[4]{{0:S(1)}})->{V}}}"),
        module(one, header=f", entry_computation_layout={{({V}, {V})->f32[4]{{0:S(1)}}}}"),
        module(f"r = ({V}, {V}) tuple(x, y)"),
        module(f"r = ({V}, {V}) tuple(y, x)"),
        *(module(f"r = f32[] constant({value})") for value in ("0", "-0", "nan", "-nan")),
        fused("x, y"),
        fused("y, x"),
        fused("x, x"),
        fused("x, y", kind="kCustom"),
        fused("y, x", body="subtract(b, a)", kind="kCustom"),
        fused("x, y", kind="kInput"),
        fused("x, y", shape="f32[4]{0:S(1)}"),
    ]
    assert len({form(text) for text in texts}) == len(texts)


def test_a_loop_fusion_may_list_its_operands_in_any_order():
    assert form(fused("y, x", body="subtract(b, a)")) == form(fused("x, y"))


def test_the_order_of_named_parameters_shows():
    swapped = form(module(f"r = {V} subtract(y, x)"), parameters=["b", "a"])
    assert swapped != form(module(f"r = {V} subtract(x, y)"), parameters=["a", "b"])


def test_every_element_of_a_large_constant_counts():
    def text(values):
        return form(module(f"c = f32[50]{{0}} constant({{{', '.join(values)}}})"))

    texts = {text(["-0" if n == changed else "0" for n in range(50)]) for changed in range(51)}
    assert len(texts) == 51
    assert all("constant(digest:" in each for each in texts)


@pytest.mark.parametrize(
    "line",
    ["c = f32[50]{0} constant({...})", f"c = {V} custom-call(), literal=f32[50]{{0}} {{...}}"],
)
def test_an_elided_value_needs_a_digest(line):
    assert form(module(line), constants={"c": "ab"}) != form(module(line), constants={"c": "ac"})
    for constants in ({}, {"d": "ab"}, {"c": ""}):
        with pytest.raises(HloSyntaxError, match="line 6: the value of 'c' is not in the text"):
            form(module(line), constants=constants)


def test_both_spellings_of_a_tuple_element_agree():
    pair = f"t = ({V}, {V}) sort(x, y)"
    long = module(pair, f"g = {V} get-tuple-element(t), index=1", f"r = {V} negate(g)")
    assert form(long) == form(module(pair, f"r = {V} negate(%t#1)"))
    assert form(long) != form(module(pair, f"r = {V} negate(%t#0)"))


def test_a_new_parameter_and_result_change_no_other_line():
    def lines(names):
        count, shapes = len(names), ", ".join([V] * len(names))
        aliases = ", ".join(f"{{{n}}}: ({n}, {{}}, may-alias)" for n in range(count))
        text = module(
            *(f"{name} = {V} parameter({n})" for n, name in enumerate(names)),
            *(f"n{name} = {V} negate({name})" for name in names),
            f"t = ({shapes}) tuple({', '.join('n' + name for name in names)})",
            *(f"g{n} = {V} get-tuple-element(t), index={n}" for n in range(count)),
            f"r = ({shapes}) tuple({', '.join(f'g{n}' for n in range(count))})",
            header=f", input_output_alias={{ {aliases} }},"
            f" entry_computation_layout={{({shapes})->({shapes})}}",
        ).replace(f"x = {V} parameter(0)\ny = {V} parameter(1)\n", "")
        return set(form(text, parameters=names, results=names).splitlines())

    before, after = lines(["a", "c", "d"]), lines(["a", "b", "c", "d"])
    assert before < after
    assert len(after - before) == 3
    assert f'  %b = {V} parameter("b"), aliased_to={{"b", may-alias}}' in after


def test_users_names_stay_on_their_line_and_apart():
    text = module(f"r = ({V}) tuple(x)")
    names = ["a\nb", "a\rb", "a b", "a\u2028b", 'a"b', "a\x1b[0m", "", "ü", "a//b", "\ud800"]
    forms = {form(text, parameters=[name, name], results=[name]) for name in names}
    assert len(forms) == len(names)
    for each in forms:
        assert len(each.splitlines()) == len(form(text).splitlines())
        assert each.replace("\n", "").isprintable()
        assert form(each) == each


def test_more_names_than_parameters_are_refused():
    with pytest.raises(ValueError, match="3 names were given for 2 parameters"):
        form(module(), parameters=["a", "b", "c"])


@pytest.mark.parametrize(
    ("op_name", "origin"),
    [
        ("model/dense_1/add_3", "model/dense_1/add"),
        ("model/attention/einsum_1/Einsum", "model/attention/einsum/Einsum"),
        ("Tanh_12", "Tanh"),
    ],
)
def test_origins_keep_the_layer_and_drop_op_counters(op_name, origin):
    review = review_form(module(f'r = {V} tanh(x), metadata={{op_name="{op_name}"}}'))
    [(name, found)] = review.origins.items()
    assert found == origin
    assert f"ROOT %{name} = " in review.text


def test_a_fusion_comes_from_its_members():
    review = review_form(fused("x, y", body='subtract(a, b), metadata={op_name="layer/sub"}'))
    name = min(review.origins, key=len)
    assert review.origins == {name: "layer/sub", f"main:{name}:{name}": "layer/sub"}


def test_depth_is_not_limited_by_pythons_stack():
    chain = [f"v{n + 1} = {V} negate(v{n})" for n in range(1500)]
    callees = [f"c{n} {{\nr = {V} call(), to_apply=c{n + 1}\n}}" for n in range(1500)]
    callees.append(f"c1500 {{\nr = {V} iota()\n}}")
    text = module(f"v0 = {V} call(), to_apply=c0", *chain, before="\n".join(callees))
    [change] = compare(snapshot(text), snapshot(text.replace("iota()", "iota(), a=1"))).changes
    assert change.text == "a unset → 1 in 1 iota"
