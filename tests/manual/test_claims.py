"""What the manual names exists, what exists is in the manual, and its other examples work."""

import re
import shlex

import pytest
import typer
from harness import REPO
from manual.pages import PAGES, blocks, is_walkthrough, name

import xla_golden as xg
from xla_golden.cases import settings_file
from xla_golden.cases.settings import BUILT_IN_CONFIGS, COSTS
from xla_golden.cli.subcommands import application
from xla_golden.verdict.finding import Kind

COMMANDS = typer.main.get_command(application()).commands
TEXT = "\n".join(page.read_text() for page in PAGES)
SOURCE = "\n".join(path.read_text() for path in (REPO / "xla_golden").rglob("*.py"))


def quoted(page):
    """Returns the words that a page has in code spans."""
    spans = re.findall(r"`([^`\n]+)`", (REPO / "docs" / page).read_text())
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def test_every_case_outside_the_walkthroughs_passes(project):
    examples = {
        f"{page.stem}_{number}": block.text
        for page in PAGES
        for number, block in enumerate(blocks(page))
        if block.language == "python" and "@xg.case" in block.text and not is_walkthrough(page)
    }
    for file, text in examples.items():
        project.write(f"models/{file}.py", text)
    run = project.run("record")
    assert run.code == 0, run.text
    assert {case.partition("/")[0] for case in run.statuses} == set(examples) >= {"cases_0"}


def test_every_settings_example_is_accepted(project):
    examples = [b.text for page in PAGES for b in blocks(page) if b.text.startswith("[tool.xla-")]
    for text in examples:
        project.write("pyproject.toml", text)
        assert settings_file.load_settings(project.root).pytest
    assert len(examples) >= 6


def test_every_command_line_is_accepted():
    lines = re.findall(r"(?:^|\$ |`)xla-golden ([a-z][^`\n]*)(?:`|$)", TEXT, re.M)
    lines = [line for line in lines if not line.startswith("is ")]
    for line in lines:
        command, *arguments = shlex.split(re.sub(r"\$\(.*\)", "REV", line), comments=True)
        if arguments != ["--help"]:
            COMMANDS[command].make_context(command, arguments)
    assert len(lines) > 60


def test_every_option_in_the_text_exists():
    ours = {name for each in COMMANDS.values() for option in each.params for name in option.opts}
    ours |= set(re.findall(r'"(--xla-[a-z]+)"', SOURCE))
    of_libraries = {"--help", "--install-completion", "--snapshot-update"}
    assert set(re.findall(r"`(?:[a-z]+ )?(--[a-z-]+)[ `]", TEXT)) - ours - of_libraries == set()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("how-to/findings.md", Kind),
        ("reference/results.md", Kind),
        ("reference/settings.md", settings_file._SETTINGS),
        ("reference/settings.md", re.findall(r'"(XLA_GOLDEN_[A-Z_]+)"', SOURCE)),
        ("reference/platforms.md", [*BUILT_IN_CONFIGS, *settings_file._PLUGIN]),
        ("reference/benchmarks.md", COSTS),
    ],
)
def test_the_page_lists_them_all(page, names):
    assert names and set(names) - quoted(page) == set()


def test_the_manual_has_every_command_and_public_name_and_no_others():
    assert all(re.search(rf"`(xla-golden )?{command}\b", TEXT) for command in COMMANDS)
    assert set(re.findall(r"\bxg\.(\w+)", TEXT)) == set(xg.__all__) - {
        "__version__",
        "XlaGoldenError",
    }


def test_every_file_of_ours_that_it_names_exists():
    folders = "|".join(
        ["tools", "tests/[a-z]+/", *(p.name + "/" for p in (REPO / "xla_golden").iterdir())]
    )
    named = set(re.findall(rf"`(?:python )?((?:{folders})[\w/]*\.(?:py|cc|h))\b", TEXT))
    missing = {p for p in named if not ((REPO / p).exists() or (REPO / "xla_golden" / p).exists())}
    assert len(named) > 10 and missing == set()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text()
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor and linked.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page():
    readme = (REPO / "README.md").read_text()
    assert [name(page) for page in PAGES[1:] if f"({name(page)})" not in readme] == []
