"""Results or a golden diff as one page that loads nothing else.

The list of cases is HTML. Each case's details lie beside it as JSON and are drawn when it is
opened, which keeps hundreds of cases quick.
"""

import base64
import hashlib
import re
from dataclasses import asdict
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup, escape

from xla_golden import hlo
from xla_golden.reports.document import Document, Entry, Section
from xla_golden.reports.text import printable
from xla_golden.verdict.evidence import FIRST_LEVEL_OVER, LEVEL_ENDS, ErrorPicture, HloChange

#: All line diffs together, so that the page of a large upgrade can still be attached and opened.
_DIFF_CHARACTERS = 8_000_000
_SCRIPTS = ("elements.js", "diff.js", "errors.js", "page.js")


def render(page: Document) -> str:
    groups = page.groups()
    numbers = {group.text: number for number, group in enumerate(groups)}
    sections = [section for entry in page.entries for section in entry.sections]
    share = _DIFF_CHARACTERS // max(sum(isinstance(s.evidence, HloChange) for s in sections), 1)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"prose": _prose, "printable": printable}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    return environment.from_string(_asset("page.html.j2")).render(
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}",
        page=page,
        groups=groups,
        rows=[_row(entry, numbers, share) for entry in page.entries],
        settings={"sides": page.sides, "ends": LEVEL_ENDS, "firstOver": FIRST_LEVEL_OVER},
    )


def _row(entry: Entry, group_numbers: dict[str, int], diff_characters: int) -> dict[str, Any]:
    words = [entry.title, entry.status, *entry.groups]
    for section in entry.sections:
        words += [section.caption, section.headline]
        if isinstance(section.evidence, HloChange):
            words += [sentence for sentence, _ in section.evidence.changes]
    return {
        "entry": entry,
        "groups": " ".join(str(group_numbers[g]) for g in entry.groups if g in group_numbers),
        "words": " ".join(dict.fromkeys(" ".join(words).replace("`", "").lower().split())),
        "sections": [_section(section, diff_characters) for section in entry.sections],
    }


def _section(section: Section, diff_characters: int) -> dict[str, Any]:
    shown = "caption", "tone", "headline", "body", "remedy"
    fields = {key: getattr(section, key) for key in shown}
    if isinstance(evidence := section.evidence, ErrorPicture):
        fields["errors"] = asdict(evidence)
    elif isinstance(evidence, HloChange):
        fields["hlo"] = {**asdict(evidence), "diff": hlo.shortened(evidence.diff, diff_characters)}
    return fields


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _source(content: str) -> str:
    """Lets the browser run exactly this, and so nothing that a model's name could bring in."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
