"""The manual's examples run, and its links lead somewhere."""

import re

from harness import REPO

from xla_golden.cases.settings_file import load_settings

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def blocks(language, containing):
    for page in PAGES:
        for number, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        ):
            if containing in block:
                yield f"{page.stem}_{number}".replace("-", "_"), block


def test_every_example_case_passes_or_shows_its_declared_fault(project):
    examples = dict(blocks("python", "@xg.case"))
    for name, block in examples.items():
        project.write(f"models/{name}.py", block)
    run = project.run("record")
    assert run.code == 0, run.text
    assert {case.partition("/")[0] for case in run.statuses} == set(examples) >= {"README_0"}


def test_the_fixtures_example_passes(pytester):
    pytester.makepyfile(
        **{f"test_{name}": text for name, text in blocks("python", "xla_snapshot)")}
    )
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=1)


def test_every_settings_example_is_accepted(project):
    examples = [block for _, block in blocks("toml", "[tool.xla-golden")]
    for block in examples:
        project.write("pyproject.toml", block)
        assert load_settings(project.root).pytest
    assert len(examples) >= 3


def test_links():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]
