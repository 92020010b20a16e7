"""What the client, the server and the workers tell each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    #: "module:function". The function is a generator, and all that it yields is sent back.
    function: str
    arguments: tuple[Any, ...] = ()
    #: Set after the fork, and so before XLA reads its flags.
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stage:
    """Yielded before each step: names it for a crash report, and restarts the clock."""

    name: str
    #: Seconds on top of the timeout, for a step that is known to be long.
    extra_seconds: float = 0.0


@dataclass(frozen=True)
class Pause:
    """Yielded to wait for the client, which meanwhile has the whole process stopped."""


@dataclass(frozen=True)
class Finished:
    """A worker's last message. Without it, the worker died."""

    #: The message of a `UsageError`, which stops the whole command.
    refusal: str = ""
    #: The traceback of any other exception.
    traceback: str = ""
