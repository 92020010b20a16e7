"""The manual's pages, and the code blocks in them."""

import re
from dataclasses import dataclass

from harness import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]


@dataclass
class Block:
    language: str
    text: str

    @property
    def file(self):
        """The file that its first line names, as `# models/a.py` or `--- models/a.py`."""
        named = re.match(r"(?:#|---) (\S+\.\w+)\n", self.text)
        return named and named[1]


def name(page):
    return page.relative_to(REPO).as_posix()


def blocks(page):
    return [
        Block(*each) for each in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)
    ]


def is_walkthrough(page):
    return any(block.language == "console" for block in blocks(page))
