"""A program as XLA receives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Lowered:
    """An HLO module, with the names that tie it to a case's data and outputs."""

    #: A serialized HloModuleProto. Text would lose large constants and the sign of zero.
    module: bytes = field(repr=False)
    #: The input or weight that each parameter takes. Shape-like and empty inputs have none.
    parameters: tuple[str, ...]
    #: The output that each result is; updated variables come last, under their own names.
    results: tuple[str, ...]
    #: The parameter whose buffer a result may take over, by the result's name.
    aliases: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HloText:
    """A module as a compiler printed it."""

    text: str = field(repr=False)
    #: Digests of the constants that the text elides, by instruction name.
    constants: Mapping[str, str] = field(default_factory=dict, repr=False)
