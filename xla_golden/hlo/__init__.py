"""HLO text: the parser, the review form and the structural diff. Pure Python, and no I/O."""

from xla_golden.hlo.comparison import (
    Comparison,
    Figure,
    bounded_diff,
    changed_lines,
    compare,
    costs,
    figures,
    shortened,
)
from xla_golden.hlo.counting import donations, has_collectives, traffic
from xla_golden.hlo.form import Review, review_form
from xla_golden.hlo.module import HloSyntaxError, Instruction, Module
from xla_golden.hlo.parser import parse
from xla_golden.hlo.renaming import named_after, parameters_by_use, relabelled, same_program
from xla_golden.hlo.snapshot import Snapshot

__all__ = [
    "Comparison",
    "Figure",
    "HloSyntaxError",
    "Instruction",
    "Module",
    "Review",
    "Snapshot",
    "bounded_diff",
    "changed_lines",
    "compare",
    "costs",
    "donations",
    "figures",
    "has_collectives",
    "named_after",
    "parameters_by_use",
    "parse",
    "relabelled",
    "review_form",
    "same_program",
    "shortened",
    "traffic",
]
