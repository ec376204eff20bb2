"""TTT-Discover's rule for which earlier proposal to reuse, without its training of the model."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from metaharness.compare.arena import Arena

EXPLORATION = 1.0
CHILDREN_KEPT = 2


async def optimise(arena: Arena) -> None:
    run = arena.run
    while arena.left > 0 and arena.best_seed:
        scores = {id: each.result.score for id, each in run.candidates.items() if each.result and each.can_win}
        expansions = [(account["parent"], account["candidates"][0]) for account in run.iterations.values()]
        await arena.improve(run.candidates[choose(scores, expansions)])


def choose(scores: Mapping[int, float], expansions: Sequence[tuple[int, int]]) -> int:
    """The state with the most Q + c * range * P * sqrt(1 + T) / (1 + n). Each expansion is a parent and its child.

    Q is its best child's score, or its own until it has one. P falls linearly with its rank. n counts the expansions
    of it and of its descendants, and T all of them. Only the best two children of each state are kept.
    """
    parents, visits = {child: parent for parent, child in expansions}, Counter[int]()
    children: dict[int, list[int]] = defaultdict(list)
    for parent, child in expansions:
        children[parent] += [child] * (child in scores)
        ancestor: int | None = parent
        while ancestor is not None:
            visits[ancestor] += 1
            ancestor = parents.get(ancestor)

    def best_first(states: Sequence[int]) -> list[int]:
        return sorted(states, key=lambda state: (-scores[state], state))

    dropped = {child for family in children.values() for child in best_first(family)[CHILDREN_KEPT:]}
    kept = best_first([state for state in scores if state not in dropped])
    bonus = EXPLORATION * (scores[kept[0]] - scores[kept[-1]]) * math.sqrt(1 + len(expansions))

    def promise(rank: int) -> float:
        state, prior = kept[rank], (len(kept) - rank) / (len(kept) * (len(kept) + 1) / 2)
        value = max((scores[child] for child in children[state]), default=scores[state])
        return value + bonus * prior / (1 + visits[state])

    return kept[max(range(len(kept)), key=promise)]
