"""Stores the replies and costs of model calls in SQLite."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from metaharness.harness import Reply
from metaharness.models.base import Completion, Usage
from metaharness.models.database import Database

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS calls"
    " (payer TEXT, calls INTEGER, tokens INTEGER, usd REAL, key TEXT UNIQUE, completion TEXT);"
    "CREATE TABLE IF NOT EXISTS counts (key TEXT PRIMARY KEY, tokens INTEGER)"
)


@dataclass(frozen=True)
class Cost:
    """What some model calls spent, or are expected to spend."""

    calls: int = 0
    tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __sub__(self, other: "Cost") -> "Cost":
        return self + other * -1

    def __mul__(self, times: float) -> "Cost":
        return Cost(round(self.calls * times), round(self.tokens * times), self.usd * times)


class Ledger:
    """Stores replies by key, and what each payer has spent. A payer is a part of a run, such as its proposer.

    Each run has a ledger, from which it can be replayed anywhere. The cache that runs share is a ledger too.
    """

    def __init__(self, path: Path) -> None:
        self._db = Database(path, _SCHEMA)

    def find(self, key: str) -> Completion | None:
        """Return the completion that is stored under `key`, if there is one."""
        row = self._db.first_row("SELECT completion FROM calls WHERE key = ?", key)
        if row is None:
            return None
        try:
            stored = json.loads(row[0])
            reply = Reply(**stored["reply"])
            return Completion(reply, Usage(**stored["usage"]), tuple(stored["dropped"]), stored.get("seconds"))
        except (ValueError, LookupError, TypeError) as error:
            raise self._db.damaged(error) from error

    def add(self, payer: str, cost: Cost, key: str | None = None, completion: Completion | None = None) -> None:
        """Record a cost, and with it a completion if one is given. Do nothing if `key` is already taken."""
        stored = json.dumps(_as_stored(completion)) if completion else None
        row = (payer, cost.calls, cost.tokens, cost.usd, key, stored)
        self._db.rows("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?, ?)", *row)

    def spent(self) -> dict[str, Cost]:
        """Return the total cost of each payer."""
        rows = self._db.rows("SELECT payer, SUM(calls), SUM(tokens), SUM(usd) FROM calls GROUP BY payer")
        return {payer: Cost(calls, tokens, usd) for payer, calls, tokens, usd in rows}

    def usage_of(self, payer: str) -> Usage:
        """Return the total usage of a payer's latest 1,000 rows, which are enough to show its mix of tokens."""
        sums = ", ".join(f"TOTAL(json_extract(completion, '$.usage.{field.name}'))" for field in fields(Usage))
        latest = "SELECT completion FROM calls WHERE payer = ? ORDER BY rowid DESC LIMIT 1000"
        totals = self._db.first_row(f"SELECT {sums} FROM ({latest})", payer)
        return Usage(*(int(total) for total in totals))

    def find_count(self, key: str) -> int | None:
        """Return the token count that is stored under `key`, if there is one."""
        row = self._db.first_row("SELECT tokens FROM counts WHERE key = ?", key)
        return row[0] if row else None

    def add_count(self, key: str, tokens: int) -> None:
        """Store a token count that a harness was given. The first under a key stays, so a replay gets the same."""
        self._db.rows("INSERT OR IGNORE INTO counts VALUES (?, ?)", key, tokens)

    def close(self) -> None:
        self._db.close()


def _as_stored(completion: Completion) -> dict[str, Any]:
    stored = vars(completion) | {"reply": dict(vars(completion.reply)), "usage": vars(completion.usage)}
    if not completion.reply.logprobs:  # An earlier release that shares the cache would refuse the field.
        del stored["reply"]["logprobs"]
    return stored
