"""Finds what one recorded case exercises."""

from collections.abc import Iterator

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.audit.inventory import Inventory
from xla_golden.engine import entry, tracing
from xla_golden.errors import BadGoldenError, CaseError
from xla_golden.frontends.hlo_files.imported import ImportedTrace
from xla_golden.frontends.tensorflow import inventory, lower
from xla_golden.frontends.tensorflow.trace import CPU, Trace
from xla_golden.store.folder import Folder
from xla_golden.store.golden import Golden
from xla_golden.workers.protocol import Stage


def offered() -> Iterator[Stage | Inventory]:
    yield Stage("listing TensorFlow's kernels")
    yield inventory.offered()


def exercised(settings: Settings, listing: Listing) -> Iterator[Stage | Inventory | str]:
    """The stored module's inventory, then the trace's. A string says why one cannot be had."""
    try:
        golden = Folder(settings.goldens / listing.id).golden()
        assert golden is not None
        yield inventory.in_module(golden.lowered)
        if listing.file is None:
            yield "no case file gives it"
            return
        with inventory.called_layers() as layers:
            trace = yield from tracing.traced(entry.source_of(settings, listing), listing.id, CPU)
        yield Stage("lowering")
        if isinstance(trace, ImportedTrace):
            yield {}
        elif _is_recorded(trace, golden):
            yield inventory.in_trace(trace, golden.lowered, layers)
        else:
            yield "its program is no longer the recorded one"
    except (BadGoldenError, CaseError) as error:
        yield str(error)


def _is_recorded(trace: Trace, golden: Golden) -> bool:
    lowered, constants = lower.lower(trace)
    return lowered.module == golden.lowered.module or (
        tracing.lowered_snapshot(trace, lowered, constants).body == golden.hlo
    )
