"""Between pytest's terms and ours: its options as settings, and a result as its outcome."""

import contextlib
import warnings
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import pytest

from xla_golden.cases.settings import Settings
from xla_golden.cases.settings_file import load_settings
from xla_golden.errors import UsageError
from xla_golden.reports import json_report, log, text
from xla_golden.verdict import judge
from xla_golden.verdict.finding import Kind
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run

_RESULT = pytest.StashKey[Result]()


class XlaGoldenWarning(UserWarning):
    """A finding that does not fail its test."""


class Tally:
    """Gathers the results, also from xdist's workers, for the summary and the exit status."""

    def __init__(self) -> None:
        self._results: list[Result] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call" and (result := item.stash.get(_RESULT, None)):
            report.xla_golden = json_report.render(Run((result,)))  # type: ignore[attr-defined]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if content := getattr(report, "xla_golden", None):
            self._results += json_report.parse(content, "A worker's answer").results

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if self._results and not is_worker and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = judge.exit_status(self._results)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._results:
            terminalreporter.write_line(shown(f"xla-golden: {text.tally(self._results)}"))
        if self._results and judge.exit_status(self._results) == 2:
            why = judge.why_incomplete(self._results)
            terminalreporter.write_line(shown(f"xla-golden: {why} -rs shows why."), red=True)


def shown(message: object) -> str:
    """Gives a message as pytest may print it: it acts on neither a terminal nor a CI system."""
    return log.escaped(text.printable(str(message)))


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(shown(error)) from error


def settings_of(config: pytest.Config) -> Settings:
    with as_usage_error():
        settings = load_settings(config.rootpath)
        if not settings.pytest:
            settings = load_settings(config.invocation_params.dir)
    return replace(settings, hlo=config.getoption("xla_hlo") or settings.hlo)


def warn_of(result: Result) -> None:
    for finding, block in text.finding_blocks(result):
        if finding.severity == "warning":
            warning = XlaGoldenWarning(shown(f"{text.title(result)}: {block}"))
            try:
                warnings.warn(warning, stacklevel=1)
            except XlaGoldenWarning:
                if finding.kind != Kind.PYTHON_WARNING:
                    raise
                # A filter that accepts the model's own warning does not match our copy of it.
                warnings.showwarning(warning, XlaGoldenWarning, __file__, 0)


def known_reason(result: Result) -> str:
    return shown(next(each.remedy for each in result.findings if each.severity == "known"))


def conclude(item: pytest.Item, result: Result) -> None:
    """Ends the test as the result says. Only one whose outputs were compared lets it pass."""
    item.stash[_RESULT] = result
    warn_of(result)
    if result.status == "fail":
        pytest.fail(shown(text.explanation(result)), pytrace=False)
    if result.status == "xfail":
        pytest.xfail(known_reason(result))
    if result.status == "compiled":
        pytest.skip("compiled, not run: the HLO matches its snapshot")
    if result.status == "skip":
        pytest.skip(shown(result.reason))
