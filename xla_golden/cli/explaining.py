"""The entry point of the `reproduce.py` scripts that `explain` writes."""

import sys
from pathlib import Path

from xla_golden.cases.settings import Settings
from xla_golden.commands import _output as output
from xla_golden.engine import listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import plan
from xla_golden.engine.verify import verify
from xla_golden.errors import UsageError
from xla_golden.reports import log, terminal
from xla_golden.reports.text import printable
from xla_golden.verdict.judge import exit_status
from xla_golden.workers import temporary


def show_fault(script: Path, platform: str) -> None:
    """Holds the case in `script` against the interpreter, and exits as a check would."""
    folder = script.resolve().parent
    try:
        with (
            temporary.folder() as goldens,
            Runner(Settings(folder, folder, goldens / "goldens", (platform,), hlo="off")) as runner,
        ):
            (setup,) = suite.setups_for(runner, suite.Request())
            runner.require_interpreter()
            case = next(each for each in listing.cases(runner) if each.file == script.name)
            results = verify(runner, [plan(runner.settings, case, setup)], record=True)
    except UsageError as error:
        print(log.escaped(printable(f"Error: {error}")), file=sys.stderr)
        sys.exit(2)
    output.show(terminal.render(results))
    sys.exit(exit_status(results))
