"""Sorts the examples that a candidate missed into groups, with the largest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from metaharness.errors import last_line
from metaharness.harness import TextIndex, as_text
from metaharness.harness.values import as_json_text

Miss = Mapping[str, Any]  # As `Experience.failures` describes it.

UNCLUSTERED = "in no cluster"

_LEAST_SIMILARITY = 0.25  # The cosine at which two misses count as alike.
_MAX_MISSES_CLUSTERED = 500
_LONGEST_LABEL = 60
_WORDS_IN_A_NAME = 4


@dataclass(frozen=True)
class Group:
    name: str
    misses: Sequence[Miss]


def by_label(misses: Sequence[Miss]) -> list[Group]:
    """Group by target. A group's name also has the answer that was most often given in its place."""
    groups = _grouped(misses, lambda miss: as_json_text(miss["target"])[:_LONGEST_LABEL])
    named = []
    for group in groups:
        [(answer, times)] = Counter(as_json_text(miss["answer"]) for miss in group.misses).most_common(1)
        mistaken_for = f" ({times} answered {answer[:_LONGEST_LABEL]!r})" if times > 1 else ""
        named.append(Group(group.name + mistaken_for, group.misses))
    return named


def by_error(misses: Sequence[Miss]) -> list[Group]:
    """Group by the exception that was raised, or else by what is wrong with the answer."""

    def cause(miss: Miss) -> str:
        if miss["error"]:
            exception_name, _, _ = last_line(miss["error"]).partition(": ")
            return exception_name
        if miss["failed"]:
            return "the harness failed"
        if miss["cut_off"]:
            return "a reply was cut off"
        return "no answer" if miss["answer"] == "" else "a wrong answer"

    return _grouped(misses, cause)


def by_cluster(misses: Sequence[Miss]) -> list[Group]:
    """Group misses whose inputs and feedback are alike. Each group forms around the miss with the most neighbours."""
    compared = [miss for miss in misses[:_MAX_MISSES_CLUSTERED] if miss["input"] is not None]
    texts = [f"{as_text(miss['input'])[:2000]} {miss['feedback'] or ''}" for miss in compared]
    index = TextIndex(texts)
    neighbours = [
        {position, *(other for other, similarity in enumerate(index.scores(text)) if similarity >= _LEAST_SIMILARITY)}
        for position, text in enumerate(texts)
    ]
    left = set(range(len(compared)))
    groups = []
    while left:
        members = max((neighbours[position] & left for position in sorted(left)), key=len)
        if len(members) == 1:
            break
        name = _distinctive_words([texts[position] for position in members], texts)
        groups.append(Group(name, [compared[position] for position in sorted(members)]))
        left -= members
    clustered = {id(miss) for group in groups for miss in group.misses}
    others = [miss for miss in misses if id(miss) not in clustered]
    return [*groups, Group(UNCLUSTERED, others)] if others else groups


GROUPINGS: dict[str, Callable[[Sequence[Miss]], list[Group]]] = {
    "label": by_label,
    "error": by_error,
    "cluster": by_cluster,
}


def _grouped(misses: Sequence[Miss], name_of: Callable[[Miss], str]) -> list[Group]:
    by_name = defaultdict(list)
    for miss in misses:
        by_name[name_of(miss)].append(miss)
    groups = [Group(name, members) for name, members in by_name.items()]
    return sorted(groups, key=lambda group: -len(group.misses))


def _distinctive_words(members: Sequence[str], all_texts: Sequence[str]) -> str:
    """Return the words that are common among some texts, and rare among the rest."""

    def counts_in(texts: Sequence[str]) -> Counter[str]:
        return Counter(word for text in texts for word in sorted(set(re.findall(r"\w{2,}", text.lower()))))

    inside = counts_in(members)
    everywhere = counts_in(all_texts)
    shared = [word for word, count in inside.items() if count > 1] or list(inside)
    return " ".join(sorted(shared, key=lambda word: (-(inside[word] ** 2) / everywhere[word], word))[:_WORDS_IN_A_NAME])
