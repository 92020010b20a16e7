"""Writes docs/known-issues.md from the `xg.Known` declarations of the zoo."""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from xla_golden.cases import versions
from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Known
from xla_golden.cases.limits import admits
from xla_golden.cases.settings_file import load_settings
from xla_golden.engine.listing import cases
from xla_golden.engine.runner import Runner
from xla_golden.store.folder import FAILED_RECORD

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "known-issues.md"
#: The compilers that the declarations have been checked with, and the platform of each.
COMPILERS = {
    "2.19": ("tensorflow 2.19.1", "cpu"),
    "2.20": ("tensorflow 2.20.0", "cpu"),
    "2.21": ("tensorflow 2.21.0", "cpu"),
    "2.22": ("tensorflow 2.22.0", "cpu"),
    "PJRT": ("jaxlib 0.10.2", "pjrt-cpu"),
}
INTRODUCTION = """\
# Known faults of XLA and TensorFlow

`python tools/known_issues.py` writes this page from the zoo's
[`xg.Known` declarations](reference/cases.md#declarations). A case fails once its fault is gone,
unless the fault is marked as one that may not occur.

A mark says that the fault occurs on x86-64: on `cpu` with that TensorFlow, or on `pjrt-cpu` with
jaxlib 0.10.2. A replay skips a program with no reference and does not lower any, so only the
compiler's faults in recorded programs have a mark under PJRT.
[Results](reference/results.md#findings) explains the kinds.

Each case links to its source, which reproduces the fault. `xla-golden explain CASE`, with the
platform and config that the fault is limited to, shrinks a wrong result or a crash further.
"""
SECTIONS = {
    "reported": "## Reported\n",
    "unreported": "## Seemingly unreported\n\nNo public report of these has been found. Each links "
    "to a script that shows it with only TensorFlow, or only JAX.\n",
    "partitioner": "## On several devices\n\nThese show under [`mesh-4`](reference/meshes.md). "
    "Each links to a script that shows it with only JAX.\n",
    "accelerator": "## In the accelerators' compilers\n\nThe whole zoo has been compiled for "
    "`offline-h100` with jaxlib 0.10.2. The TPU's fault\nis declared for every case that holds a "
    "complex128, and has not been run with that declaration.\n",
    "missing": "## Missing features\n",
    "refused": "## Refused by design\n\nThese must end in a clean error.\n",
}


def page(listings: Iterable[Listing]) -> str:
    rows: dict[str, list[str]] = {section: [] for section in SECTIONS}
    sharing: dict[Known, list[Listing]] = defaultdict(list)
    for listing in sorted(listings, key=lambda each: each.id):
        if listing.error:
            raise SystemExit(listing.error)
        for known in listing.declarations.known:
            alike = replace(known, outputs=()) if "mesh-4" in known.configs else known
            sharing[alike].append(listing)
    for known, them in sharing.items():
        listing = max(them, key=lambda each: "known" in each.declarations.tags)
        is_refusal = known.kind in ("compile-error", "no-reference")
        fault = "missing" if is_refusal and not _script(listing) else "unreported"
        fault = "reported" if known.link else fault
        fault = "partitioner" if "mesh-4" in known.configs else fault
        fault = "accelerator" if any(p.startswith("offline-") for p in known.platforms) else fault
        section = "refused" if "refused" in listing.declarations.tags else fault
        rows[section].append(_row(_cells(listing, known, len(them) - 1)))
    heads = ["Case", "Kind", "Fault", *COMPILERS, "Limited to"]
    table = [_row(heads), "|---" * len(heads) + "|"]
    parts = ["\n".join([SECTIONS[name], *table, *body, ""]) for name, body in rows.items() if body]
    return "\n".join([INTRODUCTION, *parts])


def _cells(listing: Listing, known: Known, others: int) -> list[str]:
    link = known.link or _script(listing)
    title = link.rstrip("/").rpartition("/")[2]
    report = f" ([{title}]({link.removeprefix('docs/')}))" if link else ""
    replayed = not (ROOT / "goldens" / listing.id / FAILED_RECORD).exists()
    marks = [
        "●" if _occurs(known, compiler, platform) and (replayed or platform == "cpu") else ""
        for compiler, platform in COMPILERS.values()
    ]
    if "jax" in listing.declarations.tags:  # no TensorFlow compiles it
        marks[:-1] = [""] * (len(marks) - 1)
    named = (*known.platforms, *known.configs, *known.architectures, *known.versions)
    limits = [
        f"not `{each[1:]}`" if each[0] == "!" and each[1] != "=" else f"`{each}`" for each in named
    ]
    limits += ["may not occur"] * (not known.strict)
    return [
        f"[`{listing.id}`](../models/{_source(listing)})" + f" and {others} more" * bool(others),
        f"`{known.kind}`",
        known.reason + report,
        *marks,
        ", ".join(limits),
    ]


def _script(listing: Listing) -> str:
    """Returns the path of the script that has the case's name, if there is one."""
    script = f"docs/reproducers/{listing.id.rpartition('/')[2]}.py"
    return script if (ROOT / script).exists() else ""


def _source(listing: Listing) -> str:
    """Returns the case's file and, if a function there has the case's name, that line."""
    name = listing.id.rpartition("/")[2].partition("-")[0]
    file = ROOT / "models" / str(listing.file)
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    numbers = (n for n, line in enumerate(lines, 1) if re.match(rf"def {name}\(", line))
    return f"{listing.file}{next((f'#L{number}' for number in numbers), '')}"


def _occurs(known: Known, compiler: str, platform: str) -> bool:
    if platform != "cpu" and known.kind in ("lowering", "no-reference"):
        return False
    return (
        admits(known.platforms, platform)
        and (not known.architectures or "x86_64" in known.architectures)
        and (not known.versions or any(versions.contains(v, compiler) for v in known.versions))
    )


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if outdated")
    checking = parser.parse_args().check
    with Runner(load_settings(ROOT)) as runner:
        text = page(cases(runner))
    if not checking:
        PAGE.write_text(text, encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != text:
        sys.exit("docs/known-issues.md is outdated. Run: python tools/known_issues.py")


if __name__ == "__main__":
    main()
