"""A table, for the terminal and as Markdown, CSV or JSON. Text stays text in each."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.report import terminal
from metaharness.report.history import percent
from metaharness.storage import json_line, write_atomically

FORMATS = (".md", ".csv", ".json")


def no_formula(cell: Any) -> Any:
    """A spreadsheet would run text that starts like one."""
    starts = isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell)
    return f"'{cell}" if starts and not re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?", cell) else cell


@dataclass(frozen=True)
class Sheet:
    rows: Sequence[Mapping[str, Any]]
    shares: Collection[str] = ()  # The columns that people read as percentages.

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def print(self) -> None:
        numeric = {name for row in self.rows for name, value in row.items() if isinstance(value, int | float)}
        terminal.table([">" * (name in numeric) + name for name in self.columns], self._shown())

    def save(self, path: Path) -> None:
        """In the format that its suffix names."""
        forms = {".md": lambda: self.markdown().encode(), ".csv": self._csv, ".json": self._json}
        write_atomically(path, forms[path.suffix.lower()]())

    def save_all(self, stem: Path) -> None:
        for suffix in FORMATS:
            self.save(stem.with_suffix(suffix))

    def _shown(self) -> list[list[str]]:
        def shown(column: str, value: Any) -> str:
            if isinstance(value, bool) or not isinstance(value, int | float):
                return "" if value is None else str(value)
            return percent(value) if column in self.shares else f"{value:,.1f}".removesuffix(".0")

        return [[shown(column, row.get(column)) for column in self.columns] for row in self.rows]

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            plain = (re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
            return f"| {' | '.join(map(terminal.inert, plain))} |\n"

        return "".join([line(self.columns), "|---" * len(self.columns) + "|\n", *map(line, self._shown())])

    def _csv(self) -> bytes:
        text = io.StringIO()
        rows: list[list[Any]] = [self.columns, *([row.get(column) for column in self.columns] for row in self.rows)]
        csv.writer(text).writerows(map(no_formula, row) for row in rows)
        return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to take it for UTF-8.

    def _json(self) -> bytes:
        return json_line(list(self.rows), indent=2)
