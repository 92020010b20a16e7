"""Warns of stored files that git ignores, so that no commit would hold them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from xla_golden.store import git
from xla_golden.verdict.finding import Advice, Advisory, Finding, Kind, rated


def findings(folder: Path, names: Iterable[str]) -> Iterator[Finding]:
    """Yields a warning for each rule that ignores some of these files of a case's folder."""
    by_rule = defaultdict(list)
    for name, rule in git.ignored(folder, names).items():
        by_rule[rule].append(name)
    for rule, ignored in by_rule.items():
        message = f"git ignores {', '.join(ignored)}, so a commit would lack them: {rule}"
        if len(ignored) == 1:
            message = f"git ignores {ignored[0]}, so a commit would lack it: {rule}"
        remedy = _remedy(folder, rule, ignored)
        yield rated(Advisory(Kind.IGNORED_GOLDEN, message, Advice.IGNORED_BY_GIT, remedy=remedy))


def as_a_whole(folder: Path) -> bool:
    """Whether git ignores the folder or one above it. Then no later rule brings a file back."""
    return bool(git.ignored(folder.parent, [f"{folder.name}/"]))


def _remedy(folder: Path, rule: git.IgnoreRule, names: list[str]) -> str:
    if as_a_whole(folder):
        return "That rule ignores a whole folder, so remove it or make it narrower."
    # A .gitignore comes before the rules of the clone and of the user.
    own = PurePath(rule.file).name == ".gitignore" and not PurePath(rule.file).is_absolute()
    lines = " and ".join(f"`!{name}`" for name in names)
    return f"Add {lines} on a line of its own at the end of {rule.file if own else '.gitignore'}."
