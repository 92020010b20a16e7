"""Edited inputs and weights never pass as an initializer's rounding."""

import pytest

#: Each is a program, its data, and the same data after an edit that changes the answer.
EDITS = {
    "log": ("tf.math.log(x)", "np.float32([1, 2, 0])", "np.float32([1, 2, 1e-6])"),
    "weight": ("x / w", "np.float32([1, 2, 0])", "np.float32([1, 2, 1e-6])"),
    "timestamps": (
        "x - x[0]",
        "1.7e9 + np.float64([0, 60, 120, 180])",
        "1.7e9 + np.float64([0, 60, 120, 3180])",
    ),
    "threshold": ("x > 1", "np.float32([0.5, 1, 2])", "np.float32([0.5, 1.000001, 2])"),
    "mask": (
        "tf.nn.softmax(x)",
        "np.float32([0, 0, 0, -1e9, -1e9, -1e9, -1e9])",
        "np.float32([5, 50, 500, -1e9, -1e9, -1e9, -1e9])",
    ),
    "beside_a_mask": (
        "tf.nn.softmax(x)",
        "np.float32([900, 900, -1e9, -1e9, -1e9, -1e9])",
        "np.float32([900, 905, -1e9, -1e9, -1e9, -1e9])",
    ),
    "size": (
        "tf.range(tf.math.ceil(x[0]))",
        "np.float32([3, 3])",
        "np.float32([3.000001, 3])",
    ),
}


def source(side):
    return "".join(
        f"""
@xg.case(weak="not the point here")
def {name}():
    w = tf.Variable({edit[side]})
    return xg.Program(lambda x: {edit[0]}, [{"np.float32(1)" if name == "weight" else "w.numpy()"}])
"""
        for name, edit in EDITS.items()
    )


@pytest.fixture(scope="module")
def edited(new_project):
    project = new_project()
    project.cases(source(1))
    assert project.run("record").code == 0
    project.cases(source(2))
    return project, project.run("check")


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_that_changes_the_answer_is_stale(edited, name):
    _, run = edited
    assert run.kinds(name) == {"stale-golden"}
    assert run.result(name)["checks"]["data"]["outcome"] == "differed"


def test_record_takes_the_edited_data(edited, project):
    run = project.copy_of(edited[0]).run("record")
    assert run.code == 0, run.text
    assert {result["files"]["golden.h5"] for result in run.results} == {"changed"}
    assert project.golden("m/threshold").outputs["output"].tolist() == [False, True, True]


def test_another_machines_orthogonal_kernel_is_not_stale(project):
    project.cases("""
        @xg.case
        def step():
            model = keras.Sequential([keras.Input((5, 3)), keras.layers.LSTM(16)])
            kernel = model.weights[1]
            kernel.assign(kernel.numpy() + 0.0 * np.random.normal(size=kernel.shape))

            def run(x):
                with tf.GradientTape() as tape:
                    y = model(x)
                kernel.assign_sub(0.01 * tape.gradient(y, kernel))
                return y

            return xg.Program(run, [xg.normal((2, 5, 3))])
    """)
    assert project.run("record").code == 0
    before = project.files()
    project.edit("0.0 *", "3e-8 *")
    assert "differ by rounding" in project.run("check").result()["checks"]["data"]["reason"]
    assert (project.run("record").code, project.files()) == (0, before)
