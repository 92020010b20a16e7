"""Plants mistakes in harmless rewrites, and counts how often `explain` names the right line.

python tools/rewrites/plant.py [MODEL...]
"""

import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

HERE = Path(__file__).parent
#: By model: a text in its rewrite, and what that becomes.
MISTAKES = {
    "decoder": [
        ("power + 1e-5", "power + 1e-6"),
        ("1 / 10000.0", "1 / 1000.0"),
        ("[-x[..., 4:], x[..., :4]]", "[x[..., 4:], -x[..., :4]]"),
        ("scores * 8**-0.5", "scores * 32**-0.5"),
        (">= jnp.arange(12)", ">= jnp.arange(12) - 1"),
        ("-1e30), axis=-1", "-1e30), axis=-2"),
        ("jax.nn.silu(gate)", "jax.nn.gelu(gate)"),
        ("(shares @ v).transpose(0, 2, 1, 3)", "(shares @ v)"),
    ],
    "mixer": [
        ("(1 - y * y)", "(1 - y)"),
        ("btc,ts->bsc", "btc,st->bsc"),
        ("0.92, 0.02", "0.9, 0.025"),
        ("losses.mean()", "losses.sum()"),
        ("0.99 * v + 0.01", "0.999 * v + 0.001"),
        ("(jnp.sqrt(v) + 1e-3)", "jnp.sqrt(v + 1e-3)"),
    ],
    "encoder": [
        ("variance + 1e-5", "variance + (1e-3 if number == 3 else 1e-5)"),
        ("tf.nn.gelu(inner)", "tf.nn.gelu(inner, approximate=number == 4)"),
        ("tf.range(10)", "tf.range(1, 11)"),
        ("tf.less(ids, 1)", "tf.less_equal(ids, 1)"),
        ("* 8**-0.5", "* 8 ** (-1 if number == 2 else -0.5)"),
        ('@ w["down"] + x', '@ w["down"] + x * (number < 5)'),
        ("places + 4.0 *", "places + 16.0 *"),
    ],
    "resnet": [
        ("+ 1e-3", "+ 1e-5"),
        ("(0, 1), (0, 1)", "(1, 0), (1, 0)"),
        ("max_pool2d", "avg_pool2d"),
        ("0.1 * summed", "0.2 * summed"),
        (", 1) / 36", ", 1) / 32"),
        ("tf.nn.relu(unit", "tf.nn.elu(unit"),
    ],
    "lstm": [
        ("sigmoid(f + 1)", "sigmoid(f)"),
        ("tf.tanh(g)", "tf.sigmoid(g)"),
        ("gradient * tf.sigmoid(x)", "gradient * tf.sigmoid(-x)"),
        ("i, f, g, o =", "i, g, f, o ="),
        ("tf.tanh(c) * ", "c * "),
    ],
    "classifier": [
        ("epsilon=1e-5, ", ""),
        ("LeakyReLU(0.2)", "LeakyReLU()"),
        ("ZeroPadding1D((2, 0))", "ZeroPadding1D(1)"),
        ("layers.AveragePooling1D", "layers.MaxPooling1D"),
    ],
}


def run(project: Path, *arguments: str) -> dict[str, dict]:  # type: ignore[type-arg]
    """Returns each model's result."""
    command = [sys.executable, "-m", "xla_golden", *arguments, "--json", "report.json"]
    subprocess.run(command, cwd=project, capture_output=True, check=False)
    results = json.loads((project / "report.json").read_text())["results"]
    return {each["case"].partition("/")[0]: each for each in results}


def plant(project: Path, model: str, right: str, wrong: str) -> str:
    """Writes the rewrite with this mistake, and returns its "file:line"."""
    text = (HERE / "after" / f"{model}.py").read_text()
    assert text.count(right) == 1, right
    (project / "models" / f"{model}.py").write_text(text.replace(right, wrong))
    line = text[: text.index(right)].count("\n") + 1
    return f"models/{model}.py:{line}"


def outcome(line: str, source: str | None, candidates: list[str]) -> str:
    if source:
        return "right" if source == line else "WRONG"
    return "among candidates" if line in (each.split()[0] for each in candidates) else "not found"


def main(models: list[str]) -> int:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "pyproject.toml").write_text("[tool.xla-golden]\n")
        shutil.copytree(HERE / "before", project / "models")
        run(project, "record", *models)
        shutil.copytree(HERE / "after", project / "models", dirs_exist_ok=True)
        for model, result in run(project, "check", *models, "--hlo", "off").items():
            assert result["status"] == "pass", f"the rewrite of {model} is not harmless: {result}"
        for mistakes in itertools.zip_longest(*map(MISTAKES.__getitem__, models)):
            lines = {m: plant(project, m, *e) for m, e in zip(models, mistakes, strict=True) if e}
            for model, result in run(project, "explain", *lines).items():
                found = result["explanation"] or {}
                named = found.get("source"), found.get("candidates", [])
                counts[word := outcome(lines[model], *named)] += 1
                print(f"{word:17} {lines[model]:25} {named[0] or named[1]}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in counts.most_common()))
    return int(counts["WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(MISTAKES)))
