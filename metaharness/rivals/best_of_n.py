"""Best-of-N: every proposal is an independent attempt to improve the best seed."""

from metaharness.rivals.rival_search import RivalSearch


async def optimise(search: RivalSearch) -> None:
    while search.proposals_left > 0:
        await search.improve(search.best_seed())
