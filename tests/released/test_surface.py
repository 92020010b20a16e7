"""What programs and scripts may rely on. Add to these tables; never take from them."""

import inspect

import pytest
import typer

import xla_golden as xg
from xla_golden.cli.subcommands import application

#: Arguments that may be given by position, in order; then, after *, the others.
PYTHON = {
    "case": "builder * tags params known tolerance weak expect config capacity",
    "Capacity": "size * platforms configs",
    "Program": "fn inputs * weights more steps kwargs same_as",
    "training": "model x y * steps sample_weight weights",
    "GeneratedWeights": "gain *",
    "Known": "kind reason link * outputs match platforms configs architectures versions strict",
    "Tolerance": "* reason rtol atol outputs",
    "Count": "opcode * exactly at_most at_least dtype stage platforms configs",
    "Rule": "function * stage platforms configs",
    "Weak": "reason * outputs",
    "normal": "shape dtype * mean stddev seed",
    "uniform": "shape low high dtype * seed",
    "integers": "shape low high dtype * seed",
    "from_hlo": "path inputs * module optimized sharded",
    "from_model": "path inputs * weights custom_objects safe_mode signature",
    "load_model": "path * custom_objects safe_mode signature",
}
ON_CASES = "--tag --platform --config --jobs --timeout --json"
RUNNING = f"{ON_CASES} --junit --html --markdown --shard --traceback"
COMMANDS = {
    "init": "--name --shape --inputs --signature --import --unsafe --weights --workflow",
    "import": "--name --tag --config --jobs --timeout --verbose",
    "record": f"{RUNNING} --prune",
    "check": f"{RUNNING} --hlo --max-growth",
    "diff": "--format --output",
    "explain": f"{ON_CASES} --time-limit --max-compiles --output",
    "audit": f"{ON_CASES} --faults --seed --min-caught --coverage --verbose",
    "bench": "--tag --platform --config --timeout --json --runtime --threads --rounds --baseline "
    "--max-slowdown --html --markdown",
    "matrix": f"{ON_CASES} --tensorflow",
    "report": "--format --output --platform",
    "list": ON_CASES,
    "show": "--hlo",
    "doctor": "",
}


def test_every_public_name_is_in_the_table():
    assert set(xg.__all__) == {*PYTHON, "XlaGoldenError", "__version__"}


@pytest.mark.parametrize("name", PYTHON)
def test_python(name):
    positional, named = (part.split() for part in PYTHON[name].split("*"))
    parameters = inspect.signature(getattr(xg, name)).parameters
    by_position = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert by_position[: len(positional)] == positional
    assert set(named) <= set(parameters)
    newer = [each for key, each in parameters.items() if key not in {*positional, *named}]
    assert all(each.default is not each.empty for each in newer)


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(name):
    command = typer.main.get_command(application([name])).commands[name]
    assert set(COMMANDS[name].split()) <= {flag for each in command.params for flag in each.opts}
