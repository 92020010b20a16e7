import pytest

MODEL = """
@xg.case(tags=["small"])
def net():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "tanh")])
    return xg.Program(model, [xg.normal((2, 4))])
"""


@pytest.fixture(scope="session")
def original(new_project):
    project = new_project()
    project.cases(MODEL)
    assert project.run("record").code == 0
    return project


@pytest.fixture
def recorded(original, project):
    """A project whose one case, m/net, is recorded and passes."""
    return project.copy_of(original)
