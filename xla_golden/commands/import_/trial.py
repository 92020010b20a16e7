"""The worker jobs that find out whether a module makes a case."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from xla_golden import frontends
from xla_golden.backends import registry
from xla_golden.commands.import_.sources import Source
from xla_golden.engine import tracing
from xla_golden.errors import CaseError, WorkLimitError
from xla_golden.frontends.base import CPU
from xla_golden.frontends.hlo_files.reading import from_hlo
from xla_golden.numerics.generate import digest
from xla_golden.protos import one_device, proto
from xla_golden.reference import measure
from xla_golden.reference.interpreter import Interpreter
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

#: For a module's loops: roughly nanoseconds of the interpreter. A record runs it dozens of times.
_WORK_LIMIT = 20 * 10**9
#: The same for every module, so that equal programs get equal inputs.
_CASE_ID = "import"


@dataclass(frozen=True)
class Usable:
    #: Equal for modules that would make the same case.
    identity: str
    #: Whether it would be compiled without XLA's passes.
    optimized: bool
    has_fusions: bool
    #: Whether its shardings are over several devices, which platform `cpu` does not take.
    sharded: bool


def interpret(source: Source) -> Iterator[Usable | str]:
    """Runs the module in the interpreter. Yields a string if there is a reason to leave it."""
    try:
        program = frontends.trace(from_hlo(source.file, module=source.module), _CASE_ID, CPU)
        enter_stage(Stage.LOWERING)
        lowered = program.lower()
        text = tracing.lowered_snapshot(program, lowered).body
        measure.start_interpreting(lowered)
        Interpreter().compile(lowered).measure(program.data.arrays, limit=_WORK_LIMIT)
    except WorkLimitError:
        yield "a loop does not end soon on generated inputs. Write a case that gives it inputs."
    except CaseError as error:
        yield str(error)
    else:
        content = "".join([text, *map(digest, program.data.arrays.values())])
        identity = hashlib.sha256(content.encode()).hexdigest()
        module = proto.load(lowered.module)
        fused = any(each.opcode == "fusion" for each in proto.instructions(module))
        yield Usable(
            identity, module.HasField("schedule"), fused, one_device.devices_of(module) > 1
        )


def compile_for_cpu(source: Source, optimized: bool | None) -> Iterator[str]:
    """Yields why the CPU cannot compile the module, if it cannot."""
    backend = registry.start(registry.CPU)
    built = from_hlo(source.file, module=source.module, optimized=optimized)
    program = frontends.trace(built, _CASE_ID, CPU)
    enter_stage(Stage.COMPILING_AND_RUNNING)
    try:
        backend.compile(program.lower(), None).run(program.data.arrays)
    except CaseError as error:
        yield str(error)
