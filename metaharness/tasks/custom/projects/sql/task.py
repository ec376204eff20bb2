"""Text-to-SQL on a small bookshop, graded by running the query. Put your own examples, grader and tools here."""

import csv
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import metaharness

HERE = Path(__file__).parent
READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


def allow_only_reading(action: int, *_details: object) -> int:
    return sqlite3.SQLITE_OK if action in READ_ACTIONS else sqlite3.SQLITE_DENY


def run_sql(query: str) -> list[Any]:
    """Run a SELECT on the shop's database, and return up to 200 rows."""
    # A model wrote the query, and it runs outside the sandbox. So it may only read, and only for two seconds.
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((HERE / "shop.sql").read_text("utf-8"))
        deadline = time.monotonic() + 2
        database.set_authorizer(allow_only_reading)
        database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
        return database.execute(query).fetchmany(200)


def schema() -> str:
    """The database's tables and their columns."""
    return "\n".join(sql for (sql,) in run_sql("SELECT sql FROM sqlite_master WHERE type = 'table'"))


def grade(answer: str, example: metaharness.Example) -> metaharness.Score:
    """Score 1 if the answer gives the same rows as the target query, in any order."""
    try:
        rows = run_sql(answer)
    except (sqlite3.Error, ValueError) as error:
        return metaharness.Score(0, f"The query failed: {error}")
    expected_rows = run_sql(example.target)
    if Counter(rows) == Counter(expected_rows):
        return metaharness.Score(1)
    return metaharness.Score(0, f"It gave {rows[:5]}, and should give {expected_rows[:5]}.")


with (HERE / "examples.csv").open(encoding="utf-8-sig", newline="") as file:
    examples = list(csv.DictReader(file))

task = metaharness.Task(
    examples,
    grade,
    instruction="Write one SQLite query that answers the question. Reply with the query and nothing else.",
    tools=[run_sql, schema],
)
