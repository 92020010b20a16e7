"""`audit --coverage` must count only what a comparison could notice."""

import json

import pytest

CASES = """
    @xg.case
    def mixed():
        used, unused = keras.layers.Dense(2), keras.layers.LayerNormalization()
        total = tf.Variable([1.0, 2.0])

        @tf.function
        def pair(x):
            return tf.sin(x), tf.cos(x)

        def run(x, axis):
            unused(tf.math.softplus(tf.stop_gradient(x)))
            folded = tf.ensure_shape(tf.exp(tf.constant([0.0, 0.0])), [2])
            total.assign(used(x)[0] * folded)
            _, kept, _ = tf.while_loop(
                lambda i, a, b: i < 2, lambda i, a, b: (i + 1, tf.tanh(a), tf.sqrt(b)), (0, x, x)
            )
            return {
                "pair": pair(x)[0],
                "loop": tf.raw_ops.Snapshot(input=kept),
                "reduced": tf.reduce_max(x, tf.raw_ops.PreventGradient(input=axis)),
                "sized": tf.cast(x, tf.float16) * tf.cast(tf.raw_ops.Size(input=tf.abs(x)), "half"),
            }

        return xg.Program(run, [xg.normal((3, 4)), np.int32(1)])

    @xg.case(known=xg.Known("compile-error", "no strings"))
    def refused():
        return xg.Program(lambda x: tf.strings.length(tf.as_string(tf.atan(x))), [xg.normal(2)])

    @xg.case
    def unrecorded():
        return xg.Program(tf.asinh, [xg.normal(2)])
"""


def measure(project, *arguments):
    run = project.run("audit", "--coverage", *arguments)
    return run, json.loads((project.root / "result.json").read_text())["coverage"]


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.cases(CASES)
    assert project.run("record", "m/mixed", "m/refused").code == 0
    return project


@pytest.fixture(scope="module")
def measured(recorded):
    return measure(recorded)


@pytest.mark.parametrize(
    ("subject", "names"),
    [
        ("ops", "MatMul Sin Tanh Max Snapshot Size AssignVariableOp"),
        ("opcodes", "dot sine tanh while"),
        ("dtypes", "float32 float16 int32 bool"),
        ("layers", "Dense"),
    ],
)
def test_what_reaches_an_output_counts(measured, subject, names):
    covered = measured[1][subject]["covered"]
    assert {name: covered.get(name) for name in names.split()} == {
        name: ["m/mixed"] for name in names.split()
    }


@pytest.mark.parametrize(
    ("subject", "names"),
    [
        pytest.param("ops", "Softplus StopGradient", id="dead"),
        pytest.param("ops", "Cos Sqrt", id="unused results of a call and a loop"),
        pytest.param("ops", "Exp EnsureShape PreventGradient", id="folded"),
        pytest.param("ops", "Abs", id="only its shape is read"),
        pytest.param("ops", "Atan Asinh", id="no golden"),
        ("opcodes", "cosine sqrt abs"),
        ("dtypes", "float64"),
        ("layers", "LayerNormalization"),
    ],
)
def test_what_is_never_compared_does_not_count(measured, subject, names):
    assert set(names.split()) <= set(measured[1][subject]["missing"])


def test_the_text_gives_the_totals_and_lists_the_rest(measured):
    run, coverage = measured
    ops = coverage["ops"]
    assert run.code == 0
    assert ops["total"] == len(ops["covered"]) + len(ops["missing"]) > 400
    assert f"{len(ops['covered'])} of {ops['total']}" in run.text
    assert "Softplus" in run.text
    assert "Snapshot" not in run.text
    assert run.result("refused")["skipped"]


def test_a_changed_program_counts_as_it_was_recorded(recorded, project):
    project.copy_of(recorded).edit("tf.raw_ops.Snapshot(input=kept)", "tf.identity_n([-kept])[0]")
    run, coverage = measure(project, "m/mixed")
    assert "no longer the recorded one" in run.result()["untraced"]
    assert {"IdentityN", "Neg"} <= set(coverage["ops"]["missing"])
    assert "Tanh" in coverage["ops"]["covered"]


def test_a_damaged_golden_fails_the_count(recorded, project):
    (project.copy_of(recorded).goldens / "m/mixed/golden.h5").write_bytes(b"broken")
    run, coverage = measure(project)
    assert run.code == 1
    assert run.result("mixed")["error"]
    assert not coverage["ops"]["covered"]


def test_a_gate_on_planted_faults_is_refused_rather_than_ignored(project):
    run = project.run("audit", "--coverage", "--min-caught", "95")
    assert run.code == 2
    assert "--min-caught" in run.text
