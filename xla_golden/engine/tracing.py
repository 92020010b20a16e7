"""The steps that `record` and `check` share: from a builder to a lowered program."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from xla_golden import hlo
from xla_golden.backends.tensorflow import COMPILER
from xla_golden.cases import importing as cases
from xla_golden.cases.program import Program
from xla_golden.engine import snapshots
from xla_golden.errors import CaseError, XlaGoldenError
from xla_golden.frontends.hlo_files import imported
from xla_golden.frontends.hlo_files.hlo_file import HloFile
from xla_golden.frontends.tensorflow import lower
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.native import toolbox
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.protos import proto
from xla_golden.protos.lowered import Lowered
from xla_golden.workers.protocol import Stage


@dataclass(frozen=True)
class Source:
    """How to get a case's program."""

    build: Callable[[], Program]
    #: Error messages give the user's files relative to this.
    root: Path


def traced(source: Source, case_id: str, device: str) -> Generator[Stage, None, Trace]:
    yield Stage("building the model")
    with _users_code("the builder", source.root):
        program = source.build()
    yield Stage("tracing")
    with _users_code("tracing the program", source.root):
        if not isinstance(file := program.fn, HloFile):
            return Trace(program, case_id, device)
        if file.form == "stablehlo":
            return Trace(replace(program, fn=imported.stablehlo_function(file)), case_id, device)
    yield Stage("loading the HLO tools", BUILD_SECONDS)
    toolbox.library()
    yield Stage("reading the HLO file")
    with _users_code(f"reading {file.name}", source.root):
        text = file.form == "hlo"
        module = toolbox.parse(file.content.decode()) if text else proto.load_either(file.content)
        return imported.ImportedTrace(program, case_id, device, module, toolbox.text_of)


def lowered_snapshot(trace: Trace, lowered: Lowered, constants: dict[str, str]) -> hlo.Snapshot:
    review = snapshots.review(lower.lowered_text(trace, constants), lowered, trace.rename)
    notes = {"program": snapshots.program_digest(review.text), "compiler": COMPILER}
    return hlo.Snapshot(review.text, notes, review.origins)


@contextlib.contextmanager
def _users_code(what: str, root: Path) -> Iterator[None]:
    try:
        yield
    except XlaGoldenError:
        raise
    except (Exception, SystemExit) as error:
        raise CaseError(f"{what} raised {cases.describe(error, root)}") from error
