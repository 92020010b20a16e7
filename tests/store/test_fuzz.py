"""A golden's checksum can be forged, so the reader must also withstand what is behind it."""

import subprocess
import sys

from harness import REPO

FUZZER = """
import pathlib, random, sys
from xla_golden.errors import BadGoldenError
from xla_golden.commands.show import render
from xla_golden.store import checksum
from xla_golden.store.golden_file import read_golden

whole, path = pathlib.Path(sys.argv[1]).read_bytes(), pathlib.Path(sys.argv[2])
places = [at for at, byte in enumerate(whole) if byte and at > 1100]
for seed in range(*map(int, sys.argv[3:])):
    choose, damaged = random.Random(seed), bytearray(whole)
    for _ in range(choose.randint(1, 3)):
        damaged[choose.choice(places) + choose.randrange(-2, 1)] = choose.randrange(256)
    path.write_bytes(damaged)
    checksum.seal(path)
    try:
        render(read_golden(path))
        print(seed, "read")
    except BadGoldenError:
        print(seed, "refused")
"""


def fuzz(scratch, first, stop):
    """In a process of its own, since HDF5 is C."""
    golden = REPO / "tests/released/format-1/frozen/step/golden.h5"
    command = [sys.executable, "-u", "-c", FUZZER, golden, scratch, str(first), str(stop)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_resealed_damaged_golden_is_read_or_refused(tmp_path):
    done = fuzz(tmp_path / "golden.h5", 0, 400)
    assert done.returncode == 0, done.stdout[-30:] + done.stderr
    assert done.stdout.count("refused") > 100 < done.stdout.count("\n")
