"""A case is found however its function was made."""

import os
import py_compile
import sys
import textwrap

import pytest

from xla_golden.cases import importing
from xla_golden.cases.settings import Settings


@pytest.fixture
def cases_in(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before = set(sys.modules)

    def find(source, **others):
        for name, text in {"m": source, **others}.items():
            (tmp_path / f"{name}.py").write_text(
                f"import xla_golden as xg\n{textwrap.dedent(text)}"
            )
        found = importing.cases_in(Settings(tmp_path, tmp_path, tmp_path), "m.py")
        return {case_id: case.build() for case_id, case in found.items()}

    yield find
    for name in set(sys.modules) - before:
        if name.startswith(("xla_golden_models", "_helper", "neighbour")):
            del sys.modules[name]


def test_in_a_loop_in_a_class_and_in_a_function(cases_in):
    found = cases_in("""
        for size in (1, 2):
            def build(size=size):
                return size
            build.__name__ = f"size{size}"
            xg.case(build)

        class Group:
            @staticmethod
            @xg.case
            def member():
                return 3

        def make():
            @xg.case
            def inner():
                return 4

        make()
    """)
    assert found == {"m/size1": 1, "m/size2": 2, "m/member": 3, "m/inner": 4}


def test_an_outer_decorator_is_applied(cases_in):
    found = cases_in("""
        import functools

        def doubled(build):
            return lambda *arguments: 2 * build(*arguments)

        def tripled(build):
            return functools.wraps(build)(lambda: 3 * build())

        @doubled
        @xg.case(params=[5])
        def bare(value):
            return value

        @tripled
        @xg.case
        def wrapped():
            return 1

        @print
        @xg.case
        def dropped():
            return 7
    """)
    assert found == {"m/bare-5": 10, "m/wrapped": 3, "m/dropped": 7}


def test_a_case_belongs_to_the_case_file_that_makes_it(cases_in):
    case = "@xg.case\ndef {}():\n    return 1\n"
    factory = "def make():\n" + textwrap.indent(case.format("made"), "    ")
    found = cases_in(
        "from _helper import shared\nfrom neighbour import theirs, make\nmake()",
        _helper=case.format("shared") + case.format("not_imported"),
        neighbour=case.format("theirs") + factory,
    )
    assert set(found) == {"m/shared", "m/made"}


@pytest.mark.parametrize(
    "source",
    [
        "for size in (1, 2):\n    @xg.case\n    def twice():\n        return size",
        "@xg.case\ndef twice():\n    return 1\ndef twice():\n    return 2",
    ],
)
def test_two_functions_of_one_name_are_an_error(cases_in, source):
    with pytest.raises(ValueError, match="'twice' is defined again"):
        cases_in(source)


def test_decorated_cases_and_classes_come_from_a_helper_too(cases_in):
    helper = """
        def doubled(build):
            return lambda: 2 * build()

        @doubled
        @xg.case
        def shared():
            return 1

        class Suite:
            @doubled
            @xg.case
            def member():
                return 2
    """
    assert cases_in("from _helper import shared, Suite", _helper=helper) == {
        "m/shared": 2,
        "m/member": 4,
    }


def test_a_decorator_that_cannot_be_applied_is_an_error(cases_in):
    with pytest.raises(ValueError, match=r"put @xg\.case first"):
        cases_in("""
            def make():
                @(lambda build: lambda: 2 * build())
                @xg.case
                def inner():
                    return 1

            make()
        """)


def test_stale_bytecode_of_a_package_outside_the_project_is_not_run(project, tmp_path):
    source = tmp_path / "sibling.py"
    source.write_text("NAME = 'old'")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    written = source.stat()
    source.write_text("NAME = 'new'")
    os.utime(source, ns=(written.st_atime_ns, written.st_mtime_ns))
    project.cases(f"""
        import sys; sys.path.append({str(tmp_path)!r})
        import sibling

        @xg.case(params=[sibling.NAME])
        def net(_):
            pass
    """)
    assert "m/net-new" in project.run("list").text
