"""Aligns two sequences with the fewest insertions and deletions, by Myers' algorithm.

difflib looks for the longest equal stretch instead, which takes quadratic time where text repeats.
"""

from collections.abc import Sequence

_MOST_EDITS = 200


def align(new: Sequence[int], old: Sequence[int]) -> dict[int, int]:
    """The old position of each new element that has one. Empty if too many edits are needed."""
    if abs(len(new) - len(old)) > _MOST_EDITS:
        return {}
    # After each number of edits, by diagonal (new position minus old): where the furthest path
    # came from, and the stretch of equal elements that it then followed.
    rounds: list[dict[int, tuple[int, int, int]]] = []
    for edits in range(_MOST_EDITS + 1):
        last = rounds[-1] if rounds else {1: (0, 0, 0)}
        paths: dict[int, tuple[int, int, int]] = {}
        rounds.append(paths)
        for diagonal in range(-edits, edits + 1, 2):
            inserted = last[diagonal - 1][2] + 1 if diagonal - 1 in last else -1
            deleted = last[diagonal + 1][2] if diagonal + 1 in last else -1
            end = start = max(inserted, deleted)
            stop = min(len(new), len(old) + diagonal)
            while end < stop and new[end] == old[end - diagonal]:
                end += 1
            paths[diagonal] = diagonal + (1 if deleted >= inserted else -1), start, end
            if end >= len(new) and end - diagonal >= len(old):
                return _traced_back(rounds, diagonal)
    return {}


def _traced_back(
    rounds: Sequence[dict[int, tuple[int, int, int]]], diagonal: int
) -> dict[int, int]:
    found = {}
    for paths in reversed(rounds):
        source, start, end = paths[diagonal]
        found.update({at: at - diagonal for at in range(start, end)})
        diagonal = source
    return found
