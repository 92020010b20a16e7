"""Between pytest's terms and ours: its options as settings, and a result as its outcome."""

import warnings
from dataclasses import replace

import pytest

from xla_golden.cases.settings import Settings
from xla_golden.cases.settings_file import load_settings
from xla_golden.errors import UsageError
from xla_golden.reports import text
from xla_golden.verdict.result import Result


class XlaGoldenWarning(UserWarning):
    """A finding that does not fail its test."""


def settings_of(config: pytest.Config) -> Settings:
    try:
        settings = load_settings(config.rootpath)
        if not settings.pytest:
            settings = load_settings(config.invocation_params.dir)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error
    return replace(settings, hlo=config.getoption("xla_hlo") or settings.hlo)


def warn_of(result: Result) -> None:
    for finding, block in text.finding_blocks(result):
        if finding.severity == "warning":
            warnings.warn(XlaGoldenWarning(f"{text.title(result)}: {block}"), stacklevel=1)


def known_reason(result: Result) -> str:
    return next(finding.remedy for finding in result.findings if finding.severity == "known")


def conclude(result: Result) -> None:
    """Only a result whose outputs were compared lets its test pass."""
    warn_of(result)
    if result.status == "fail":
        pytest.fail(text.explanation(result), pytrace=False)
    if result.status == "xfail":
        pytest.xfail(known_reason(result))
    if result.status == "compiled":
        pytest.skip("compiled, not run: the HLO matches its snapshot")
    if result.status == "skip":
        pytest.skip(result.reason)
