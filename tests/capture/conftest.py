import os

import pytest


@pytest.fixture(scope="module")
def plain_environment():
    """For the command: not that of this pytest, and with no wait for a GPU or for other plugins."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PYTEST_XDIST")]:
            patch.delenv(name)
        patch.setenv("JAX_PLATFORMS", "cpu")
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the tests edit files within a second
        yield
