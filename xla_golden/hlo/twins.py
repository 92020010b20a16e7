"""Pairs the twins of a computation with the lines that they were before an edit.

It goes down the new lines. A pair spreads to the users of both lines, as far as those are alike.
Where that stops, at an edit, the shortest diff of the lines without their names gives the next
pair. If the edit is too large for that, it is the nearest place where both texts go on alike.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from xla_golden.hlo.alignment import align

_HASHED = re.compile(r"(%[\w\-]+\.[0-9a-f]{5})(?:\.\d+)*")
_RUN = 4
"""So many lines in a row must be alike for the texts to be in step again."""
_LOOKAHEAD = 500


class Definition(NamedTuple):
    """The line that defines a name."""

    name: str
    opcode: str
    content: Hashable
    """Its text and that of the computations that it calls, without names."""
    comment: str
    operands: Sequence[str]
    callees: Sequence[str]
    """Without helpers such as reducers, which are named after their content."""
    labelled: bool
    """Whether it is a parameter that the user named."""


Key = Callable[[Definition], Hashable]
KEYS: tuple[Key, ...] = (
    lambda line: (line.content, line.comment),
    lambda line: line.content,
    lambda line: line.opcode,
)
"""What makes lines alike. The looser keys serve edits that touch every layer's name or shape."""


def stem(name: str) -> str:
    """`%add.3f2a1` for `%add.3f2a1.7`."""
    return match[1] if (match := _HASHED.fullmatch(name)) else name


def among(lines: Sequence[Definition]) -> set[str]:
    """The names that only a counter tells from another."""
    stems = {line.name: stem(line.name) for line in lines if not line.labelled}
    counts = Counter(stems.values())
    return {name for name, each in stems.items() if counts[each] > 1}


def pair(new: Sequence[Definition], old: Sequence[Definition], key: Key) -> dict[str, Definition]:
    """Each new name's old line, if it has one. A line that is no twin pairs by its name alone."""
    return _Pairing(_Side(new, key), _Side(old, key)).run()


class _Side:
    def __init__(self, lines: Sequence[Definition], key: Key) -> None:
        self.lines = lines
        self.keys = [hash(key(line)) for line in lines]
        self.named = {line.name: at for at, line in enumerate(lines)}
        self.users: defaultdict[str, dict[tuple[int, int], int | None]] = defaultdict(dict)
        """By a user's key and its operand's position: its line, or None if there are several."""
        for at, line in enumerate(lines):
            for position, operand in enumerate(line.operands):
                users, use = self.users[operand], (self.keys[at], position)
                users[use] = None if use in users else at

    def run_from(self, at: int) -> tuple[int, ...]:
        return tuple(self.keys[at : at + _RUN])


class _Pairing:
    def __init__(self, new: _Side, old: _Side) -> None:
        self._new, self._old = new, old
        self._twins = among(new.lines)
        self._aligned = align(new.keys, old.keys)
        self._runs = defaultdict(list)
        for at in range(len(old.lines)):
            self._runs[old.run_from(at)].append(at)
        values = [(key, *line.operands) for key, line in zip(new.keys, new.lines, strict=True)]
        counts = Counter(values)
        self._duplicates = {at for at, value in enumerate(values) if counts[value] > 1}
        """Alike down to their operands, such as copies of a value. Their users tell them apart."""
        self._partners = {
            at: old.named[line.name]
            for at, line in enumerate(new.lines)
            if line.name in old.named and line.name not in self._twins
        }
        self._taken = set(self._partners.values())
        self._taken.update(at for at, line in enumerate(old.lines) if line.labelled)
        self._spread_from: set[int] = set()

    def run(self) -> dict[str, Definition]:
        self._walk(skipping=self._duplicates)
        self._walk(skipping=set())
        return {self._new.lines[a].name: self._old.lines[b] for a, b in self._partners.items()}

    def _walk(self, skipping: set[int]) -> None:
        old_at, resume, guess = 0, -1, None
        for at, line in enumerate(self._new.lines):
            if at not in self._partners and at not in skipping and line.name in self._twins:
                if self._aligned and self._aligned.get(at) not in self._taken:
                    resume, guess = at, self._aligned.get(at)
                elif at > resume:
                    resume, guess = self._in_step_again(at, old_at)
                if at == resume and guess is not None:
                    self._join(at, guess)
            if at in self._partners:
                self._spread(at)
                old_at = self._partners[at] + 1

    def _join(self, at: int, old_at: int) -> None:
        is_free = at not in self._partners and old_at not in self._taken
        if is_free and self._new.lines[at].name in self._twins:
            self._partners[at] = old_at
            self._taken.add(old_at)

    def _spread(self, start: int) -> None:
        """All the way before the next guess, so that a gradient follows its forward pass."""
        pending = [start]
        for at in pending:  # grows on the way
            if at in self._spread_from:
                continue
            self._spread_from.add(at)
            line, old_line = self._new.lines[at], self._old.lines[self._partners[at]]
            for name, old_name in zip(line.operands, old_line.operands, strict=False):
                operand, old_operand = self._new.named.get(name), self._old.named.get(old_name)
                if (
                    operand in self._duplicates
                    and old_operand is not None
                    and self._new.keys[operand] == self._old.keys[old_operand]
                ):
                    self._join(operand, old_operand)
            old_users = self._old.users[old_line.name]
            for use, user in self._new.users[line.name].items():
                if user is not None and (old_user := old_users.get(use)) is not None:
                    self._join(user, old_user)
                    if self._partners.get(user) == old_user:
                        pending.append(user)

    def _in_step_again(self, at: int, old_at: int) -> tuple[int, int | None]:
        """The new and the old line that start a like run, with the fewest lines skipped.

        Of two that skip as many, it takes the one that leaves both texts more equally long.
        """
        best: tuple[int, int | None] = at + _LOOKAHEAD, None
        fewest = float("inf"), 0
        for ahead in range(at, min(at + _LOOKAHEAD, len(self._new.lines))):
            if ahead - at > fewest[0]:
                break
            if ahead in self._partners:
                places = [self._partners[ahead]]
            else:
                starts = self._runs.get(self._new.run_from(ahead), [])
                nearest = bisect_left(starts, old_at)
                places = [
                    n for n in starts[max(nearest - 1, 0) : nearest + 1] if n not in self._taken
                ]
            for place in places:
                surplus = len(self._new.lines) - ahead - (len(self._old.lines) - place)
                if (skipped := (ahead - at + abs(place - old_at), abs(surplus))) < fewest:
                    best, fewest = (ahead, place), skipped
        return best
