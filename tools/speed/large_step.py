"""Measures the guard on programs that are too large to run.

python tools/speed/large_step.py speed    # a check against plain JAX
python tools/speed/large_step.py plant    # what five faults and a renaming give
python tools/speed/large_step.py memory   # the peak that is stored, against that of a run
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ZOO = Path(__file__).parents[2] / "models/jax_programs"
ROUNDS = 3
TRAINING, DECODING = "production/training_79b", "production/decoding_step"
#: A case, a text in the model, and what that becomes.
EDITS = {
    "a replicated weight": (
        TRAINING,
        'width), dtype, "model", "data"), "blocks"',
        'width), dtype), "blocks"',
    ),
    "a lost donation": (TRAINING, "None), donate_argnums=0)", "None))"),
    "a lost remat": (
        TRAINING,
        "jax.checkpoint(functools.partial(block, size))",
        "functools.partial(block, size)",
    ),
    "a cache in float32": (DECODING, "shape, size.dtype, None", 'shape, "float32", None'),
    "a constraint": (
        TRAINING,
        'split(size, inner, "data", None, "model")',
        'split(size, inner, "data")',
    ),
    "a renaming": (TRAINING, '"attention"', '"self_attention"'),
    "a renamed key": (TRAINING, '"gate"', '"w1"'),
}
PLAIN = """
import jax
jax.config.update("jax_num_cpu_devices", 256)
import production
program = production.training_79b()
program.fn.lower(*program.inputs).compile()
"""
RUN = """
import resource, sys, jax, jax.numpy as jnp, psutil, _decoder
size = _decoder.Size(*{size}, mesh=(1, 1), dtype="float32")
step, shapes = _decoder.{builder}(size)
compiled = step.lower(*shapes).compile()
parts = compiled.memory_analysis()
figure = parts.argument_size_in_bytes + parts.output_size_in_bytes + parts.temp_size_in_bytes
figure -= parts.alias_size_in_bytes
before = psutil.Process().memory_info().rss
inputs = jax.tree.map(lambda each: jnp.ones(each.shape, each.dtype, device=each.sharding), shapes)
jax.block_until_ready(compiled(*inputs))
used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
print(f"{builder} {size}: {{figure / 1e6:.0f}} MB, and a run takes {{used / figure:.2f}} of it")
"""
SIZES = {
    "training": [(4, 1024, 8, 4096, 8000, 2, 256), (2, 256, 8, 1024, 8000, 8, 1024)],
    "decoding": [(8, 1024, 8, 4096, 8000, 8, 2048)],
}


def run(folder: Path, *arguments: str) -> tuple[float, float, float, str]:
    """Returns the seconds, the CPU seconds, the peak of all its processes, and the output."""
    started, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    most, environment = 0, {**os.environ, "JAX_PLATFORMS": "cpu"}
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            try:
                every = [process, *process.children(recursive=True)]
                most = max(most, sum(each.memory_info().rss for each in every))
            except psutil.Error:
                continue
            time.sleep(0.1)
        log.seek(0)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return time.monotonic() - started, cpu, most, log.read()


def speed(project: Path) -> None:
    run(project, "-m", "xla_golden", "record", TRAINING)
    sides = {
        "plain JAX": (project / "models", ["-c", PLAIN]),
        "check": (project, ["-m", "xla_golden", "check", TRAINING]),
    }
    for name, (folder, arguments) in sides.items():
        seconds, cpu, memory, printed = zip(
            *(run(folder, *arguments) for _ in range(ROUNDS)), strict=True
        )
        print(
            f"{name:10} {statistics.median(seconds):.1f} s, {statistics.median(cpu):.1f} CPU s, "
            f"{max(memory) / 1e9:.2f} GB; {printed[0].strip()[-40:]}"
        )


def plant(project: Path) -> None:
    run(project, "-m", "xla_golden", "record", TRAINING, DECODING)
    source = (model := project / "models/_decoder.py").read_text()
    for name, (case, old, new) in EDITS.items():
        assert old in source, old
        model.write_text(source.replace(old, new))
        hlo = "--hlo=strict" if "renam" in name else "--hlo=off"
        print(f"== {name}\n{run(project, '-m', 'xla_golden', 'check', case, hlo)[3]}")


def memory(project: Path) -> None:
    for builder, sizes in SIZES.items():
        for size in sizes:
            code = RUN.format(builder=builder, size=size)
            print(run(project / "models", "-c", code)[3].splitlines()[-1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (models := Path(scratch, "models")).mkdir()
        for file in ("_decoder.py", "production.py"):
            shutil.copy(ZOO / file, models)
        {"speed": speed, "plant": plant, "memory": memory}[sys.argv[1]](Path(scratch))
