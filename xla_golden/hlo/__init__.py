"""HLO text: the parser, the review form and the structural diff. Pure Python, and no I/O."""

from xla_golden.hlo.form import Review, review_form
from xla_golden.hlo.module import Computation, HloSyntaxError, Instruction, Module
from xla_golden.hlo.parser import parse
from xla_golden.hlo.snapshot import Snapshot

__all__ = [
    "Computation",
    "HloSyntaxError",
    "Instruction",
    "Module",
    "Review",
    "Snapshot",
    "parse",
    "review_form",
]
