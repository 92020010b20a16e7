"""The `xla-golden` command. It imports next to nothing before it is ready for Ctrl-C."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from xla_golden.errors import XlaGoldenError, refuse_windows

if TYPE_CHECKING:
    import typer

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 if no case has an error, 1 if one has, and 2 if the command could not work."""
    # A cancelled CI job cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        refuse_windows()
        _imported(sys.argv[1:] if arguments is None else arguments)(
            arguments, prog_name="xla-golden"
        )
    except XlaGoldenError as error:
        from xla_golden.reports import log, text

        print(log.escaped(text.printable(f"Error: {error}".rstrip())), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        _exit_interrupted()
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            _exit_interrupted()
        raise


def _imported(words: Sequence[str]) -> "typer.Typer":
    """Ctrl-C waits until the imports are over: some turn it into an ImportError, or swallow it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        from xla_golden.cli import subcommands
        from xla_golden.commands import COMMANDS

        completing = "_XLA_GOLDEN_COMPLETE" in os.environ
        return subcommands.application(COMMANDS if completing else words)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _exit_interrupted() -> NoReturn:
    print("Interrupted. Each file is whole: either as it was, or new.", file=sys.stderr)
    sys.exit(_INTERRUPTED)
