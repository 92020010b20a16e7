"""Aligns two sequences with the fewest insertions and deletions, by Myers' algorithm.

difflib looks for the longest equal stretch instead, which takes quadratic time where text repeats.
"""

from collections.abc import Hashable, Iterator, Sequence

#: After so many edits it settles for the path that got furthest, which keeps the time linear.
_MOST_EDITS = 200


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """Yields the old and the new position of each element that both have, in order."""
    numbers = {each: number for number, each in enumerate(set(old) & set(new))}
    # What only one side has is left out, so that a long insertion costs no edits.
    old_at, new_at = ([i for i, each in enumerate(side) if each in numbers] for side in (old, new))
    before, after = [numbers[old[i]] for i in old_at], [numbers[new[j]] for j in new_at]
    i = j = 0
    while i < len(before) and j < len(after):
        for start, end, offset in _equal_stretches(before, after, i, j):
            yield from ((old_at[at], new_at[at + offset]) for at in range(start, end))
            i, j = end, end + offset


def _equal_stretches(old: list[int], new: list[int], i: int, j: int) -> list[tuple[int, int, int]]:
    """From `old[i]` and `new[j]` on: each one's start and end in `old`, and its offset in `new`."""
    # After each number of edits, by offset: the offset that the furthest path came from, and the
    # stretch that it then followed.
    rounds = [{j - i - 1: (0, i, i)}]
    last_offset = len(new) - len(old)
    for edits in range(_MOST_EDITS + 1):
        last, paths = rounds[-1], {}
        for offset in range(j - i - edits, j - i + edits + 1, 2):
            inserted = last[offset - 1][2] if offset - 1 in last else -1
            deleted = last[offset + 1][2] + 1 if offset + 1 in last else -1
            end = start = max(inserted, deleted)
            stop = min(len(old), len(new) - offset)
            while end < stop and old[end] == new[end + offset]:
                end += 1
            paths[offset] = offset + (-1 if inserted >= deleted else 1), start, end
        rounds.append(paths)
        if last_offset in paths and paths[last_offset][2] >= len(old):
            break
    offset = max(paths, key=lambda k: 2 * min(paths[k][2], len(old)) + k - abs(k - last_offset))
    stretches = []
    for paths in reversed(rounds[1:]):
        source, start, end = paths[offset]
        stretches.append((start, end, offset))
        offset = source
    return stretches[::-1]
