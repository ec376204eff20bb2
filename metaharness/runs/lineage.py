"""Which candidates were made from which."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from metaharness.runs.records import Candidate, frontier, ranked

_PARENTS_LINE = re.compile(r"^\W*parents?\W*:(?P<keys>.*)$", re.IGNORECASE | re.MULTILINE)
_STRONG_CANDIDATES = 5  # Beside the frontier, this many of the best are suggested as starts.


def declared_parents(hypothesis: str, earlier: Sequence[Candidate]) -> list[int]:
    """Return the ids that a line such as "Parents: 3, few_shot_4" names. A word that names no candidate is skipped."""
    line = _PARENTS_LINE.search(hypothesis)
    ids_by_key: dict[str, int] = {}
    for candidate in earlier:
        keys = (candidate.name, candidate.label, str(candidate.id), f"{candidate.id:04}")
        ids_by_key |= dict.fromkeys(keys, candidate.id)
    remarks_removed = re.sub(r"\(.*?\)", "", line["keys"]) if line else ""
    words = [word.rstrip(".") for word in re.findall(r"[\w.-]+", remarks_removed)]
    return list(dict.fromkeys(ids_by_key[word] for word in words if word in ids_by_key))


def most_alike(code: str, earlier_code: Mapping[int, str]) -> list[int]:
    """Return the id of the earlier candidate whose lines are most like these, or nothing if there is none."""
    from rapidfuzz import fuzz

    def likeness(candidate_id: int) -> float:
        return fuzz.ratio(code.splitlines(), earlier_code[candidate_id].splitlines())

    return [max(earlier_code, key=likeness)] if earlier_code else []


def with_parents(candidates: Sequence[Candidate], code: Mapping[int, str]) -> list[Candidate]:
    """Fill in, by likeness, the parents that the first release did not record."""
    filled = []
    for candidate in candidates:
        if not candidate.parents and not candidate.is_seed:
            earlier = [other for other in candidates if other.accepted and other.iteration < candidate.iteration]
            parents = most_alike(code[candidate.id], {other.id: code[other.id] for other in earlier})
            candidate = replace(candidate, parents=parents)
        filled.append(candidate)
    return filled


def as_tree(candidates: Sequence[Candidate]) -> Iterator[tuple[int, Candidate]]:
    """Yield each candidate with its depth, right after its first parent or that one's earlier children."""
    children: dict[int | None, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.id, reverse=True):
        children.setdefault(next(iter(candidate.parents), None), []).append(candidate)
    unvisited = [(0, root) for root in children.get(None, [])]
    while unvisited:
        depth, candidate = unvisited.pop()
        yield depth, candidate
        unvisited += [(depth + 1, child) for child in children.get(candidate.id, [])]


def suggest_start(candidates: Sequence[Candidate], taken: Sequence[int]) -> int | None:
    """Return a candidate for a new turn to start from. `taken` are the starts of the turns that are under way.

    The leader comes first. The others are the frontier and a few of the best, those with the fewest children first.
    """
    trusted = [candidate for candidate in ranked(candidates) if candidate.can_win and candidate.lead_held is not False]
    pool = list({candidate.id: candidate for candidate in [*frontier(trusted), *trusted[:_STRONG_CANDIDATES]]})
    if not pool:
        return None
    if pool[0] not in taken:
        return pool[0]
    children = Counter(parent for candidate in candidates for parent in candidate.parents)
    return min(pool, key=lambda candidate_id: (taken.count(candidate_id), children[candidate_id]))
