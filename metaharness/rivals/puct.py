"""TTT-Discover's rule for choosing which earlier proposal to improve, without its training of the model."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from metaharness.rivals.rival_search import RivalSearch

EXPLORATION = 1.0
CHILDREN_KEPT = 2


async def optimise(search: RivalSearch) -> None:
    run = search.run
    while search.proposals_left > 0:
        search.best_seed()  # Raises `UserError` if there is nothing to start from.
        scores = {
            candidate.id: candidate.search_result.score for candidate in run.candidates.values() if candidate.can_win
        }
        expansions = [
            (iteration.turn.parent, iteration.candidate_ids[0])
            for iteration in run.iterations.values()
            if iteration.turn.parent is not None
        ]
        await search.improve(run.candidates[choose(scores, expansions)])


def choose(scores: Mapping[int, float], expansions: Sequence[tuple[int, int]]) -> int:
    """Return the id of the candidate to improve next. Each expansion is the id of a parent and that of its child.

    It is the one with the most `Q + EXPLORATION * range * P * sqrt(1 + T) / (1 + n)`, where
    - Q is the score of its best child, or its own until it has one;
    - range is the best score less the worst;
    - P is a prior that falls linearly with its rank;
    - T counts all expansions, and n those of this candidate and its descendants.

    Only the best `CHILDREN_KEPT` children of each candidate can be chosen.
    """
    parent_of = {child: parent for parent, child in expansions}
    children_of: dict[int, list[int]] = defaultdict(list)
    visits: Counter[int] = Counter()
    for parent, child in expansions:
        if child in scores:
            children_of[parent].append(child)
        ancestor: int | None = parent
        while ancestor is not None:
            visits[ancestor] += 1
            ancestor = parent_of.get(ancestor)

    def best_first(candidates: Iterable[int]) -> list[int]:
        return sorted(candidates, key=lambda candidate: (-scores[candidate], candidate))

    dropped = {child for children in children_of.values() for child in best_first(children)[CHILDREN_KEPT:]}
    kept = best_first(candidate for candidate in scores if candidate not in dropped)
    score_range = scores[kept[0]] - scores[kept[-1]]
    exploration_bonus = EXPLORATION * score_range * math.sqrt(1 + len(expansions))
    sum_of_ranks = len(kept) * (len(kept) + 1) / 2

    priorities = {}
    for rank, candidate in enumerate(kept):
        value = max((scores[child] for child in children_of[candidate]), default=scores[candidate])
        prior = (len(kept) - rank) / sum_of_ranks
        priorities[candidate] = value + exploration_bonus * prior / (1 + visits[candidate])
    return max(kept, key=priorities.__getitem__)
