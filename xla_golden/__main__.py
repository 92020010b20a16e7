"""`python -m xla_golden`."""

from xla_golden.cli import main

main()
