"""A pytest plugin for the command: says which test is running, and which tests there are."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from xla_golden.capturing import places, spool


def _place(node: Any) -> str:
    """Follows the project's folders, since pytest's own ids depend on its arguments."""
    root = spool.request().root
    path = node.path.relative_to(root) if node.path.is_relative_to(root) else Path(node.path.name)
    within = (e for e in node.listchain() if isinstance(e, pytest.Class | pytest.Item))
    return "".join(f"{_name(part)}/" for part in (*path.parts, *(each.name for each in within)))


def _name(part: str) -> str:
    return places.folder_name(part.removesuffix(".py"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    report = yield
    if report.passed and collector.path.is_relative_to(spool.request().root):
        if isinstance(collector, pytest.Directory):  # also what pytest was told to ignore
            names = [each.name for each in collector.path.iterdir()]
            spool.log(spool.Collected(_place(collector), tuple(map(_name, names))))
        elif isinstance(collector, pytest.Module | pytest.Class) and "_obj" in vars(collector):
            # A plugin can shorten the report or, as `--lf` does, make one without an import.
            names = [*(each.name for each in report.result), *dir(collector.obj)]
            # A test may be defined only on some machines.
            names += re.findall(r"(?:def|class) (\w+)", collector.path.read_text(errors="replace"))
            spool.log(spool.Collected(_place(collector), tuple(map(_name, names))))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    with places.entered(_place(item)):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
    """A shared fixture is run by whichever test comes first, so it has a place of its own."""
    if fixturedef.scope == "function":
        return (yield)
    scope = "" if isinstance(request.node, pytest.Session) else _place(request.node)
    with places.entered(f"{scope}{places.folder_name(fixturedef.argname)}."):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if report.when == "call" or not report.passed:
        spool.log(spool.Ended(_place(item), report.passed))
    return report
