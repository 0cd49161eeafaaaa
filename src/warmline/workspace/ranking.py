"""Ranks definitions by PageRank over who uses whose names. The idea is Aider's.

Rank flows from a file to the names that it uses, and from a name to the files that define it.
Going through names keeps the edges as few as the references, however many files share a name.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from operator import mul

from warmline.workspace.tags import Definition, Tags, grammar_of

_DAMPING = 0.85
# The error is then under 4% (0.85 ** 20), and in practice far less. Fixed, so that all agree.
_ROUNDS = 20
# Aider's factors: for a name in focus, and for one that is private or defined all over.
_FOCUS_WEIGHT = 10
_MINOR_WEIGHT = 0.1
_WIDELY_DEFINED = 5


@dataclass
class _Name:
    definers: list[int] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    """How much of each user's rank comes here."""

    def inflow(self, ranks: list[float]) -> float:
        """To each definer. Unlike `sum`, `fsum` rounds alike in every version of Python."""
        flows = map(mul, self.shares, map(ranks.__getitem__, self.users))
        return math.fsum(flows) / len(self.definers)


def ranked(
    tags: Mapping[str, Tags], files: Collection[str] = (), names: Collection[str] = ()
) -> list[tuple[str, Definition]]:
    """Every definition with its file, best first, around the files and names in focus."""
    paths = sorted(tags)
    graph = _graph(paths, tags, names)
    sought = {number for key, name in graph.items() if key[1] in names for number in name.definers}
    starts = {number for number, path in enumerate(paths) if path in files} | sought
    ranks = _page_rank(len(paths), [name for name in graph.values() if name.users], starts)
    inflows = {key: name.inflow(ranks) for key, name in graph.items()}
    scored = []
    for number, path in enumerate(paths):
        family, seen = _family(path), set()
        for definition in tags[path].definitions:
            # Overloads and overrides would crowd out other names.
            if definition.name not in seen:
                seen.add(definition.name)
                inflow = inflows[family, definition.name]
                order = (definition.name not in names, path not in files, -inflow, -ranks[number])
                scored.append((order, path, definition))
    scored.sort(key=lambda each: each[0])
    return [(path, definition) for _, path, definition in scored]


def _graph(
    paths: list[str], tags: Mapping[str, Tags], focus: Collection[str]
) -> dict[tuple[str, str], _Name]:
    graph: dict[tuple[str, str], _Name] = defaultdict(_Name)
    for number, path in enumerate(paths):
        family = _family(path)
        for word in dict.fromkeys(each.name for each in tags[path].definitions):
            graph[family, word].definers.append(number)
    for number, path in enumerate(paths):
        family = _family(path)
        own = {each.name for each in tags[path].definitions}
        used = [
            (name, math.sqrt(times) * _weight(word, name, focus))
            for word, times in tags[path].references.items()
            if word not in own and (name := graph.get((family, word)))
        ]
        # At least 1, so that a file that uses only minor names passes little on.
        total = max(math.fsum(weight for _, weight in used), 1)
        for name, weight in used:
            name.users.append(number)
            name.shares.append(weight / total)
    return graph


def _weight(word: str, name: _Name, focus: Collection[str]) -> float:
    if word in focus:
        return _FOCUS_WEIGHT
    # One lower-case word, such as `get` or `append`, is most often the language's own.
    is_plain = word.isalpha() and word.islower()
    flaws = (word.startswith("_"), is_plain, len(name.definers) > _WIDELY_DEFINED)
    return math.prod(_MINOR_WEIGHT for flaw in flaws if flaw)


def _page_rank(size: int, names: list[_Name], starts: set[int]) -> list[float]:
    """Rank that a file cannot pass on is dropped, which scales the result and keeps its order."""
    base = [1 - _DAMPING if number in starts or not starts else 0.0 for number in range(size)]
    ranks = base
    for _ in range(_ROUNDS):
        following = base.copy()
        for name in names:
            flow = _DAMPING * name.inflow(ranks)
            for definer in name.definers:
                following[definer] += flow
        ranks = following
    return ranks


def _family(path: str) -> str:
    grammar = grammar_of(path)
    return grammar.queries[0] if grammar else ""
