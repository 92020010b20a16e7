"""`from_hlo`: a reproducer or a compiler dump as a regression test."""

import os
import re
from collections.abc import Sequence
from typing import Any

from xla_golden.cases.paths import beside_caller
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files import HloFile

_ELIDED = re.compile(rb"constant\(\{\.\.\.\}\)|__elided__")


def from_hlo(path: str | os.PathLike[str], inputs: Sequence[Any] = ()) -> Program:
    """A program from HLO text, a serialized HLO proto (`.pb`) or StableHLO text.

    `inputs` has one array or generated input for each parameter. A relative path is looked for
    beside the calling file, and then in the current folder.
    """
    file = beside_caller(path)
    try:
        content = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise CaseError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if file.suffix == ".pb":
        return Program(HloFile(file.name, "proto", content), inputs)
    if _ELIDED.search(content):
        raise CaseError(
            f"{file.name} has elided constants, which XLA would read as garbage. Dump it with "
            "--xla_dump_large_constants=true, or use the .hlo.pb of --xla_dump_hlo_as_proto."
        )
    if b'parameter("' in content:
        raise CaseError(
            f"{file.name} is in review form, which cannot be run. Use a dump of XLA's, or a "
            "reproducer from `xla-golden explain`."
        )
    return Program(
        HloFile(file.name, "stablehlo" if b"func.func" in content else "hlo", content), inputs
    )
