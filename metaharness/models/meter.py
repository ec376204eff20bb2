"""Enforces one budget on everything that calls a model."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from metaharness.errors import BudgetSpent
from metaharness.models.base import Completion
from metaharness.models.ledger import Cost, Ledger

_ROUNDING_USD = 1e-9  # Rounding in a sum of floats must not count as passing the cap.


class Meter:
    """Counts what one phase of a run spends, and admits a call only if its worst case fits under the caps."""

    def __init__(self, ledger: Ledger, phase: str, max_usd: float | None, max_tokens: int | None) -> None:
        self.ledger = ledger
        self.phase = phase
        self.max_usd = max_usd
        self.max_tokens = max_tokens
        self.spent = sum(self.by_payer().values(), Cost())
        self.priced = True  # False once a model with no known price uses this meter.
        self.reached: str | None = None  # The cap that has ended the work. No more calls are admitted.
        self._reserved = Cost()  # The worst case of the calls in flight.
        self._call_finished = asyncio.Event()

    def by_payer(self) -> dict[str, Cost]:
        """Return what each payer has spent in this phase."""
        prefix = f"{self.phase}/"
        return {
            name.removeprefix(prefix): cost for name, cost in self.ledger.spent().items() if name.startswith(prefix)
        }

    def by_role(self) -> dict[str, Cost]:
        """Return what each role has spent in this phase. All iterations of the proposer count as one role."""
        roles: dict[str, Cost] = {}
        for payer, cost in self.by_payer().items():
            role, _, _ = payer.partition("/")
            roles[role] = roles.get(role, Cost()) + cost
        return roles

    def cap_passed_by(self, more: Cost) -> str | None:
        """Return the cap that spending `more` would pass, as in "budget.usd=5", or None if it fits."""
        total = self.spent + more
        if self.max_usd is not None and total.usd > self.max_usd + _ROUNDING_USD:
            return f"budget.usd={self.max_usd:g}"
        if self.max_tokens is not None and total.tokens > self.max_tokens:
            return f"budget.tokens={self.max_tokens}"
        return None

    def has_room_for(self, worst_case: Cost) -> bool:
        """Return whether `admit` would let such a call start at once."""
        return self.cap_passed_by(self._reserved + worst_case) is None

    @asynccontextmanager
    async def admit(self, worst_case: Cost) -> AsyncIterator[None]:
        """Reserve a call's worst-case cost while the block runs. Raise `BudgetSpent` if it cannot fit."""
        while cap := self.cap_passed_by(self._reserved + worst_case):
            if not self._reserved.calls:
                raise BudgetSpent(cap)
            # Most calls cost less than was reserved for them, so there may be room when one finishes.
            self._call_finished.clear()
            await self._call_finished.wait()
        if self.reached:
            raise BudgetSpent(self.reached)
        self._reserved += worst_case
        try:
            yield
        finally:
            self._reserved -= worst_case
            self._call_finished.set()

    def record(self, payer: str, cost: Cost, key: str | None = None, completion: Completion | None = None) -> None:
        """Add a cost to the total and to the ledger, with the completion that it bought if one is given."""
        self.ledger.add(f"{self.phase}/{payer}", cost, key, completion)
        self.spent += cost
