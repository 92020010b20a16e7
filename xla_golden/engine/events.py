"""What a job is given, and what it yields besides stages and findings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from xla_golden.cases.declarations import Declarations
from xla_golden.store.folder import Content, Folder
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.judge import HloMode
from xla_golden.workers.protocol import Stage

#: A record that dies here can do without it.
EAGER_STAGE = Stage("running eager TensorFlow")


@dataclass(frozen=True)
class Task:
    """One case under one config."""

    case: str
    folder: Folder
    declarations: Declarations
    #: The command that records this case, for remedies.
    record_command: str
    #: What to say where the compiler is at fault.
    explain_advice: str = ""
    config: str = "default"
    hlo: HloMode = "strict"
    snapshot_required: bool = False
    #: Whether an optimized snapshot is kept for this config at all.
    keeps_snapshot: bool = True
    #: Whether to write the optimized snapshot, rather than compare with it.
    update: bool = False
    #: The flags in force that affect code, from the config and from the user.
    flags: tuple[str, ...] = ()
    max_growth: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Examined:
    """Findings of this kind have been looked for, to the end."""

    kind: str
    #: The compiler that they speak of, if not the platform's.
    compiler: str | None = None
    architecture: str | None = None


@dataclass(frozen=True)
class BudgetUsed:
    share: float


@dataclass(frozen=True)
class SnapshotMatched:
    pass


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Skip:
    reason: str


@dataclass(frozen=True)
class Write:
    """A file for the caller to commit. Workers may be killed, so they write no golden."""

    name: str
    content: Content


@dataclass(frozen=True)
class Keep:
    """A file that `record` leaves alone."""

    name: str


Event = Stage | Finding | Examined | BudgetUsed | SnapshotMatched | Note | Skip | Write | Keep
Events = Iterator[Event]
