"""What another package's entry points name. Importing it imports no compiler."""

from xla_golden.backends.base import Platform


def _platform(name, *arguments):
    environment = {"JAX_PLATFORMS": "cpu"}
    backend = "outside_backend:Outside"
    return Platform(
        name, backend, preload=("outside_backend",), environment=environment, arguments=arguments
    )


SOUND = _platform("outside", "1")
FAULTY = _platform("outside-faulty", "1.001")
