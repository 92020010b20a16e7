"""Finds a project's case files, and picks the cases that a command was asked for."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

from xla_golden.cases import captures
from xla_golden.cases.case import Listing
from xla_golden.cases.importing import is_helper
from xla_golden.cases.paths import files_under
from xla_golden.cases.settings import Settings
from xla_golden.errors import UsageError, suggestion


@dataclass(frozen=True)
class Selection:
    """Cases that match any pattern and have any tag, but no tag that follows a `!`.

    An empty list does not narrow.
    """

    patterns: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()

    def allows_pruning(self, case_id: str) -> bool:
        """Only a whole id, a whole folder or a glob does: `m/net` never prunes `m/net_large`."""
        return all(tag.startswith("!") for tag in self.tags) and any(
            captures.matches(each, case_id) for each in self.patterns or ("*",)
        )

    def may_prune(self, case: Listing) -> bool:
        """A golden that a capture's command may only not have reached must be named by its id."""
        is_named = case.id in self.patterns
        return case.unused and self.allows_pruning(case.id) and (is_named or not case.unreached)

    def may_pick_from(self, capture: captures.Capture) -> bool:
        """False only where it is certain, without running the command, that no case is wanted."""
        barred = {tag[1:] for tag in self.tags if tag.startswith("!")}
        wanted = {tag for tag in self.tags if not tag.startswith("!")}
        common = set(capture.declarations_of("").tags)
        possible = common.union(*(each.tags for each in capture.declared.values()))
        named = (capture.name.startswith(e) or _may_hold(capture.name, e) for e in self.patterns)
        by_tags = barred.isdisjoint(common) and not (wanted and wanted.isdisjoint(possible))
        return by_tags and (not self.patterns or any(named))

    def apply(self, listings: Sequence[Listing]) -> list[Listing]:
        """Picks the cases, and each file that did not load if a wanted case might be in it."""
        ids = [each.id for each in listings]
        broken = [each for each in listings if each.error]
        picked = set() if self.patterns else set(ids)
        for pattern in self.patterns:
            found = {case_id for case_id in ids if _matches(pattern, case_id, ids)}
            found |= {each.id for each in broken if _may_hold(each.id, pattern)}
            if not found:
                raise UsageError(f"No case matches '{pattern}'. {suggestion(pattern, ids)}")
            picked |= found
        known_tags = {tag for each in listings for tag in each.declarations.tags}
        barred = {tag[1:] for tag in self.tags if tag.startswith("!")}
        wanted = {tag for tag in self.tags if not tag.startswith("!")}
        for tag in sorted(wanted | barred):
            if tag not in known_tags and not broken:
                raise UsageError(f"No case has the tag '{tag}'. {suggestion(tag, known_tags)}")
        chosen = [
            each
            for each in listings
            if each.id in picked
            and (each.error or not wanted or wanted & set(each.declarations.tags))
            and barred.isdisjoint(each.declarations.tags)
        ]
        if not chosen:
            raise UsageError("No case has both one of those names and one of those tags.")
        return chosen


def _matches(pattern: str, case_id: str, ids: Sequence[str]) -> bool:
    """A whole id means that case alone; anything else is a prefix or a glob."""
    if pattern in ids:
        return case_id == pattern
    return case_id.startswith(pattern) or fnmatch.fnmatchcase(case_id, pattern)


def _may_hold(prefix: str, pattern: str) -> bool:
    """Whether the pattern could match a case of the file whose ids start with `prefix`."""
    start = re.split(r"[*?[]", pattern)[0]
    return start.startswith(f"{prefix}/") or (start != pattern and prefix.startswith(start))


def require_models(settings: Settings) -> None:
    if not settings.has_cases:
        raise UsageError(
            f"There is no folder {settings.models}. Put case files there, set `models` in "
            "[tool.xla-golden], or run `xla-golden capture`."
        )


def case_files(settings: Settings) -> list[str]:
    found = files_under(settings.models) if settings.models.is_dir() else ()
    files = (path.relative_to(settings.models) for path in found)
    return sorted(each.as_posix() for each in files if each.suffix == ".py" and not is_helper(each))
