"""A table that can be printed, or saved as Markdown, CSV or JSON. In each form, text stays text."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.report.terminal import Heading, escape_controls, print_table
from metaharness.report.words import percent
from metaharness.storage import json_line, write_atomically

FORMATS = (".md", ".csv", ".json")

_STARTS_LIKE_A_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|\b_|_\b")  # An underscore inside a word is plain text.


@dataclass(frozen=True)
class ResultTable:
    rows: Sequence[Mapping[str, Any]]
    percent_columns: Collection[str] = ()  # They hold shares from 0 to 1, which people read as percentages.

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def print(self) -> None:
        numeric = {column for row in self.rows for column, value in row.items() if isinstance(value, int | float)}
        print_table([Heading(column, align_right=column in numeric) for column in self.columns], self._rows_as_text())

    def save(self, path: Path) -> None:
        """Write the table in the format that the path's suffix names."""
        match path.suffix.lower():
            case ".md":
                content = self.markdown().encode()
            case ".csv":
                content = self._csv()
            case ".json":
                content = json_line(list(self.rows), indent=2)
            case suffix:
                raise ValueError(f"{suffix} is none of {FORMATS}")
        write_atomically(path, content)

    def save_in_every_format(self, path_without_suffix: Path) -> None:
        for suffix in FORMATS:
            self.save(path_without_suffix.with_suffix(suffix))

    def markdown(self) -> str:
        rule = "|---" * len(self.columns) + "|\n"
        return _markdown_row(self.columns) + rule + "".join(_markdown_row(row) for row in self._rows_as_text())

    def _csv(self) -> bytes:
        columns = self.columns
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(disarm_formula(column) for column in columns)
        for row in self.rows:
            writer.writerow(disarm_formula(row.get(column)) for column in columns)
        return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the byte-order mark to read it as UTF-8.

    def _rows_as_text(self) -> list[list[str]]:
        columns = self.columns
        return [[self._as_text(column, row.get(column)) for column in columns] for row in self.rows]

    def _as_text(self, column: str, value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, bool) or not isinstance(value, int | float):
            return str(value)
        if column in self.percent_columns:
            return percent(value)
        return f"{value:,.1f}".removesuffix(".0")


def disarm_formula(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if isinstance(cell, str) and _STARTS_LIKE_A_FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _markdown_row(cells: Sequence[str]) -> str:
    single_lines = [" ".join(cell.split()) for cell in cells]
    escaped = [escape_controls(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", line)) for line in single_lines]
    return f"| {' | '.join(escaped)} |\n"
