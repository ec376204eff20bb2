"""An SQLite file whose errors name the file, and the fix."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from metaharness.errors import UserError


class Database:
    def __init__(self, path: Path, schema: str) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.explaining_errors():
            self._connection = sqlite3.connect(path, isolation_level=None, timeout=60)
            self._connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {schema}")

    def rows(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement, and return the rows that it selects."""
        with self.explaining_errors():
            return self._connection.execute(statement, values).fetchall()

    def first_row(self, statement: str, *values: Any) -> Any:
        return next(iter(self.rows(statement, *values)), None)

    def insert_all(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.explaining_errors(), self._connection:
            self._connection.execute("BEGIN")
            self._connection.executemany(statement, rows)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise self.damaged(error) from error
            raise UserError(
                f"{self.path} cannot be used ({error}): check the disk's space, the file's rights and `ulimit -f`."
            ) from error

    def damaged(self, cause: Exception) -> UserError:
        if self.path.parent.name == "private":
            fix = "restore it, or delete it. The run then counts its spending from 0, and gets its replies again"
        else:
            fix = "delete it, since it is only a cache"
        return UserError(f"{self.path} is damaged ({cause}): {fix}.")
