"""The Python side of toolbox.cc."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from xla_golden.errors import CaseError, CompileError
from xla_golden.native import library as native
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import optimized, proto

_SOURCE = Path(__file__).with_name("toolbox.cc")
_CONSTANT = re.compile(r"(?<= constant\().*")
#: XLA prints this, and then reads it as the integer 0.
_NEGATIVE_ZERO = re.compile(r"(?<=[({ ])-0(?=[,)} ])|^-0(?=\))")


@functools.cache
def library() -> native.Library:
    signatures = {name: list[object]() for name in ("xg_parse", "xg_print", "xg_flatten")}
    signatures |= {"xg_stablehlo": [], "xg_parse_mlir": []}
    signatures["xg_compile_and_run"] = [native.POINTER, native.TEXT]
    return native.Library(_SOURCE, signatures, lambda cause: CaseError(f"invalid HLO: {cause}"))


def parse(text: str) -> proto.Module:
    with library().call("xg_parse", _with_signed_zeros(text).encode()) as reply:
        return proto.load(reply.content())


def parse_mlir(content: bytes) -> proto.Module:
    """Converts StableHLO or MHLO, as text or bytecode, as a PJRT client does."""
    with library().call(
        "xg_parse_mlir", content, failure=lambda cause: CaseError(f"invalid StableHLO: {cause}")
    ) as reply:
        return proto.load(reply.content())


def text_of(module: bytes) -> str:
    """With every constant in full, so that it can be run."""
    with library().call("xg_print", module) as reply:
        return _with_signed_zeros(reply.content().decode(errors="replace"))


def stablehlo_of(module: bytes) -> str:
    """The module as StableHLO text."""
    with library().call("xg_stablehlo", module) as reply:
        return reply.content().decode(errors="replace")


def flatten(module: proto.Module) -> proto.Module:
    """Without calls, needless tuples or dead code."""
    with library().call("xg_flatten", proto.dump(module)) as reply:
        flat = proto.load(reply.content())
    proto.renumber(flat)
    return flat


def compile_and_run(
    module: bytes, arguments: Sequence[Array], platform: str
) -> tuple[list[Array], bytes]:
    """Returns the results and the optimized module. `platform` is "Host" or "CUDA".

    A module that was scheduled for this platform is compiled without XLA's passes.
    """
    loaded = proto.load(module)
    if loaded.HasField("schedule") and optimized.is_for_gpu(loaded) != (platform == "CUDA"):
        module = proto.dump(optimized.undone(loaded))
    with (
        native.buffers(loaded, arguments, _compile_error) as buffers,
        library().call(
            "xg_compile_and_run", module, buffers, platform.encode(), failure=_compile_error
        ) as reply,
    ):
        return reply.arrays(), reply.content()


def _compile_error(cause: str) -> Exception:
    return CompileError(f"XLA refuses it: {cause}")


def _with_signed_zeros(text: str) -> str:
    return _CONSTANT.sub(lambda values: _NEGATIVE_ZERO.sub("-0.0", values[0]), text)
