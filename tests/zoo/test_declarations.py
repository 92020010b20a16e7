"""The zoo's own rules, as far as they can be read from its files."""

import ast
import runpy

import pytest
from harness import REPO

from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Declarations, Known
from xla_golden.cases.settings_file import load_settings
from xla_golden.engine import listing, runner

page = runpy.run_path(str(REPO / "tools" / "known_issues.py"))["page"]


@pytest.fixture(scope="module")
def listings(shared_pools):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "Pool", shared_pools)
        with runner.Runner(load_settings(REPO)) as zoo:
            return listing.cases(zoo)


def test_the_page_of_known_issues_is_current(listings):
    stored = (REPO / "docs" / "known-issues.md").read_text(encoding="utf-8")
    assert stored == page(listings), "Run: python tools/known_issues.py"


def test_the_page_marks_only_the_compilers_that_a_declaration_covers():
    known = Known("outputs", "a | b", "https://example.org/7", versions="tensorflow<2.21")
    text = page([Listing("m/old", Declarations.of(known=known), "m.py")])
    assert r"| a \| b ([7](https://example.org/7)) | ● | ● |  |  |  |" in text
    assert "unreported" not in text


def test_every_tag_is_in_the_manual(listings):
    manual = (REPO / "docs" / "reference" / "zoo.md").read_text(encoding="utf-8")
    tags = {tag for each in listings for tag in each.declarations.tags}
    assert {tag for tag in tags if f"`{tag}`" not in manual} == set()


def test_every_case_says_why_it_exists():
    silent = [
        f"{path.name}: {node.name}"
        for path in (REPO / "models").rglob("[!_]*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef) and node.decorator_list and not ast.get_docstring(node)
    ]
    assert silent == []


def test_every_fault_on_a_mesh_has_its_script(listings):
    faults = (known for each in listings for known in each.declarations.known)
    linked = {REPO / known.link for known in faults if "mesh-4" in known.configs}
    assert linked and all("Mesh(" in script.read_text() for script in linked)


def test_the_cases_that_hold_a_complex128_are_those_declared_for_the_tpu(listings):
    texts = {each.id: REPO / "goldens" / each.id / "lowered.hlo" for each in listings}
    holding = {
        case
        for case, file in texts.items()
        if file.with_name("golden.h5").exists() and "c128[" in file.read_text()
    }
    declared = {
        each.id
        for each in listings
        if any("offline-tpu-v5e" in known.platforms for known in each.declarations.known)
    }
    assert declared == holding and len(holding) == 8
