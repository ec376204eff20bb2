"""Stores a corpus's entries in SQLite, with how far each of its sources has been read."""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from metaharness.retrieval.tokens import squashed, unspaced

Field = Literal["problem", "solution"]

_PREFIX_LENGTH = 100  # How many letters and digits at the start of two problems are compared.
_SHORTEST_PREFIX = 30  # A text that is shorter must match whole.
_LAST_CHARACTER = "\U0010ffff"  # It sorts after every other.
_SCHEMA = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS keys (id INTEGER PRIMARY KEY, copy BLOB UNIQUE, prefix TEXT);
    CREATE INDEX IF NOT EXISTS prefixes ON keys (prefix);
    CREATE TABLE IF NOT EXISTS entries
        (id INTEGER PRIMARY KEY, problem TEXT, solution TEXT, answer TEXT, source TEXT, topic TEXT, difficulty REAL);
    CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, checkpoint TEXT, counts TEXT, finished INTEGER);
"""


@dataclass(frozen=True)
class Entry:
    """One solved problem."""

    problem: str
    solution: str
    answer: str = ""
    source: str = ""
    topic: str = ""
    difficulty: float | None = None


@dataclass(frozen=True)
class Progress:
    """How far one source has been read."""

    checkpoint: Any  # The JSON from which the source goes on.
    counts: Counter[str]  # The rows that were "kept", and those that were left out, by the reason.
    finished: bool


class Store:
    """The entries of one corpus. Their ids count up from 0 in the order in which they were added."""

    def __init__(self, folder: Path) -> None:
        self._db = sqlite3.connect(folder / "rows.sqlite", timeout=60, check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def __len__(self) -> int:
        (size,) = self._db.execute("SELECT COALESCE(MAX(id) + 1, 0) FROM entries").fetchone()
        return int(size)

    def __getitem__(self, entry_id: int) -> Entry:
        _, *columns = self._db.execute("SELECT * FROM entries WHERE id = ?", (entry_id,)).fetchone()
        return Entry(*columns)

    def texts(self, field: Field, start: int = 0, stop: int = 1 << 62) -> Iterator[str]:
        """Return the problems or the solutions of the entries with ids from `start` to just before `stop`."""
        rows = self._db.execute(f"SELECT {field} FROM entries WHERE id >= ? AND id < ? ORDER BY id", (start, stop))
        return (text for (text,) in rows)

    def metadata(self) -> Iterator[tuple[str, str, float | None, int]]:
        """Return each entry's source, topic, difficulty and length of solution."""
        return self._db.execute("SELECT source, topic, difficulty, LENGTH(solution) FROM entries ORDER BY id")

    def sharing_prefix(self, problem: str) -> list[int]:
        """Return the ids of the entries that begin with the same letters and digits as `problem`.

        They must agree for `_PREFIX_LENGTH` characters, or for the whole of the shorter text.
        """
        prefix = _prefix_of(problem)
        if not prefix:
            return []
        # The range from `prefix` to `upper_bound` holds the entries that are at least as long as the problem.
        upper_bound = prefix + _LAST_CHARACTER if len(prefix) >= _SHORTEST_PREFIX else prefix
        shorter_prefixes = [prefix[:length] for length in range(_SHORTEST_PREFIX, len(prefix))]
        query = "SELECT id FROM keys WHERE prefix BETWEEN ? AND ? OR prefix IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(query, (prefix, upper_bound, json.dumps(shorter_prefixes)))
        return [entry_id for (entry_id,) in rows]

    def progress(self, source: str) -> Progress:
        """Return how far the source with this name has been read."""
        row = self._db.execute("SELECT checkpoint, counts, finished FROM sources WHERE name = ?", (source,)).fetchone()
        if row is None:
            return Progress(checkpoint=None, counts=Counter(), finished=False)
        checkpoint, counts, finished = row
        return Progress(json.loads(checkpoint), Counter(json.loads(counts)), bool(finished))

    def add(self, source: str, batch: Sequence[Entry | str], checkpoint: Any, *, finished: bool = False) -> None:
        """Store a batch and the checkpoint after it in one transaction, so that a killed build can go on.

        A string in the batch stands for a row that was left out, and says why. Of equal problems, the first is kept.
        """
        counts = self.progress(source).counts
        next_id = len(self)
        with self._db:
            for entry in batch:
                if isinstance(entry, str):
                    counts[entry] += 1
                elif self._insert_if_new(next_id, entry):
                    counts["kept"] += 1
                    next_id += 1
                else:
                    counts["duplicate"] += 1
            row = (source, json.dumps(checkpoint), json.dumps(counts), finished)
            self._db.execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()

    def _insert_if_new(self, entry_id: int, entry: Entry) -> bool:
        """Insert an entry unless the store holds a copy of its problem. Return whether it was inserted."""
        problem_hash = hashlib.blake2b(unspaced(entry.problem).encode(), digest_size=12).digest()
        keys = (entry_id, problem_hash, _prefix_of(entry.problem))
        cursor = self._db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)", keys)
        if cursor.rowcount == 0:
            return False
        self._db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", (entry_id, *vars(entry).values()))
        return True


def _prefix_of(problem: str) -> str:
    return squashed(problem)[:_PREFIX_LENGTH]
