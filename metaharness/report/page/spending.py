"""Sums up what a run has spent, and says what each sum covers."""

from collections import defaultdict
from contextlib import closing
from dataclasses import asdict
from typing import Any

from metaharness.models.ledger import Cost, Ledger
from metaharness.runs.history import History

# The ledger names each payer PHASE/ROLE.
_PHASES = {"search": "The search", "test": "Selection and the test", "ood": "The test on unseen data sets"}
_ROLES = {
    "model": "the frozen model",
    "proposer": "the proposer's model",
    "probes": "the proposer's tries of the frozen model",
    "selection": "checking leads on the select split",
    "summaries": "summaries of traces",
    "judge": "the judge",
    "embedder": "embeddings",
    "votes": "the vote among samples of the baseline",
}


def spending_by_phase(run: History) -> list[dict[str, Any]]:
    """Return each phase's total, which is the figure that its command prints, and the share of each role in it."""
    costs: dict[str, dict[str, Cost]] = defaultdict(lambda: defaultdict(Cost))
    with closing(Ledger(run.private / "calls.sqlite")) as ledger:
        for payer, cost in ledger.spent().items():
            phase, role, *_ = payer.split("/")
            if cost != Cost():
                costs[phase][role] += cost
    return [
        {
            "covers": _PHASES.get(phase, phase),
            **asdict(sum(costs[phase].values(), Cost())),
            "shares": [{"covers": _ROLES.get(role, role), **asdict(cost)} for role, cost in costs[phase].items()],
        }
        for phase in dict.fromkeys([*_PHASES, *costs])
        if phase in costs
    ]
