"""Gets the HLO of the executable that really ran, from XLA's dump of it."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from xla_golden.backends import flags
from xla_golden.backends.base import Memory, Optimized
from xla_golden.errors import UsageError
from xla_golden.protos import canonical, proto
from xla_golden.protos.lowered import HloText

_ENDED = re.compile(r"^ENTRY .*^}", re.MULTILINE | re.DOTALL)


class Dumps:
    """Switches dumping on. XLA reads its flags once, so this must come before XLA's first use."""

    def __init__(self) -> None:
        given = flags.in_force()
        theirs = [flag for flag in given if flag.startswith("--xla_dump_to=")]
        self._user_folder = Path(theirs[-1].split("=", 1)[1].strip("\"'")) if theirs else None
        self._folder = Path(tempfile.mkdtemp(prefix="dump-"))
        kept = [flag for flag in given if flag not in theirs]
        ours = [f"--xla_dump_to='{self._folder}'", "--xla_dump_hlo_as_text"]
        ours += ["--xla_dump_hlo_as_proto", "--xla_dump_hlo_module_re=.*"]
        ours += ["--xla_dump_compress_protos=false", "--xla_dump_include_timestamp=false"]
        os.environ["XLA_FLAGS"] = " ".join([*kept, *ours])

    def clear(self) -> None:
        """Forgets what has been dumped so far. The user's own dump folder gets it, if any."""
        if self._user_folder:
            shutil.copytree(self._folder, self._user_folder, dirs_exist_ok=True)
        shutil.rmtree(self._folder)
        self._folder.mkdir()

    def unoptimized(self) -> proto.Module | None:
        """The module that XLA was given since `clear`, if it was given just one."""
        dumps = list(self._folder.glob("*before_optimizations.hlo.pb"))
        try:
            return proto.load_dump(dumps[0].read_bytes()).hlo_module if len(dumps) == 1 else None
        except (OSError, DecodeError):
            return None

    def take(self) -> Optimized | None:
        """The last module that was compiled since `clear`."""
        texts = sorted(self._folder.glob("*after_optimizations.txt"))
        if not texts:
            return None
        try:
            dumped = proto.load_dump(texts[-1].with_suffix(".hlo.pb").read_bytes())
            text = texts[-1].read_text(errors="replace")
        except (OSError, DecodeError):
            dumped, text = None, ""
        if dumped is None or not dumped.hlo_module.computations or not _ENDED.search(text):
            raise UsageError(
                "XLA could not write its whole dump in the temporary folder. Free some space "
                "there, or set TMPDIR."
            )
        self.clear()
        hlo = HloText(text, canonical.constant_digests(dumped.hlo_module))
        memory = memory_of(dumped)
        costs = {"temp_bytes": memory.temporaries}
        return Optimized(hlo, costs, proto.dump(dumped.hlo_module), memory)


def memory_of(compiled: Any) -> Memory:
    """From the buffer assignment in an HloProto."""
    allocations = compiled.buffer_assignment.buffer_allocations
    roles = [
        (e.size, e.is_entry_computation_parameter, e.maybe_live_out)
        for e in allocations
        if not (e.is_constant or e.is_thread_local)
    ]
    return Memory(
        sum(size for size, given, _ in roles if given),
        sum(size for size, _, returned in roles if returned),
        sum(size for size, given, returned in roles if not given and not returned),
        sum(size for size, given, returned in roles if given and returned),
    )
