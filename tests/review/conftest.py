import pytest
from review.histories import History, git


@pytest.fixture
def empty(tmp_path):
    git(tmp_path, "init", "-q")
    return History(tmp_path)


@pytest.fixture
def history(empty):
    """With the case `a/b` committed."""
    empty.record()
    empty.commit()
    return empty
