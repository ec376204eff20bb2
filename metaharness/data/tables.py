"""A user's table, whatever its format: which of its columns are wanted, and the text of each cell."""

import csv
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from metaharness.data.dataset import READER_VERSION
from metaharness.data.splits import without_invisible
from metaharness.errors import UserError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
# With `Columns.others`, a row also holds each column under this prefix and the column's own name.
EXTRA_COLUMN_PREFIX = "other:"
LOGGED_MESSAGES = "messages"  # In logged traffic, this one field holds both the input and the target.
_RECORDS_SCANNED_FOR_KEYS = 1000  # The first record may lack a key that others have.

Row = tuple[int, dict[str, str]]  # A line number, and that line's cells by setting.


@dataclass(frozen=True)
class Columns:
    """The columns to read. Each setting, such as `input`, has the names that its column may have, the best first."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    group: str = "data"  # The config group of those settings and of `encoding`, which error messages name.
    others: bool = False  # Whether rows also hold every column, by its own name. Blank rows are then kept too.
    reader_version: int = READER_VERSION
    may_lack: frozenset[str] = frozenset()  # Required settings for which a file may have no column at all.
    takes_structure: bool = False  # Whether a setting may name several columns, and the file may be logged traffic.

    def with_chosen_names(self, **user_names: str | None) -> "Columns":
        """Return a copy in which each column that the user names is required, under that name alone.

        A list such as `[question,documents]` for `input` asks for the keys `input:question` and `input:documents`.
        """
        chosen = {setting: str(name) for setting, name in user_names.items() if name is not None}
        required: dict[str, Sequence[str]] = {}
        for setting in {**self.required, **chosen}:
            if setting not in chosen:
                required[setting] = self.required[setting]
            elif self.takes_structure and self.reader_version > 1 and re.fullmatch(r"\[.+\]", chosen[setting]):
                names = next(csv.reader([chosen[setting][1:-1]], skipinitialspace=True))
                required |= {f"{setting}:{name}": (name,) for name in (name.strip(" '") for name in names)}
            else:
                required[setting] = (chosen[setting],)
        optional = {setting: usual for setting, usual in self.optional.items() if setting not in chosen}
        return replace(self, required=required, optional=optional, may_lack=self.may_lack - chosen.keys())


@dataclass(frozen=True)
class Table:
    """The wanted columns of a file. Its rows are read as they are needed."""

    columns: dict[str, str]  # For each setting, the file's name for its column.
    rows: Iterator[Row]
    header: Sequence[str] = ()  # The names of all its columns.


def from_records(origin: object, records: Iterable[tuple[int, Any]], wanted: Columns) -> Table:
    """Make a table of numbered dicts, such as JSON objects. `origin` names their source in error messages."""

    def checked_records() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in records:
            if not isinstance(record, dict):
                shape = ", ".join(f'"{names[0]}": ...' for names in wanted.required.values())
                raise UserError(f"{origin}, line {line} is not a record: write each as {{{shape}}}.")
            yield line, record

    remaining = checked_records()
    first_records = list(islice(remaining, _RECORDS_SCANNED_FOR_KEYS))
    keys: list[str] = []
    for _, record in first_records:
        keys += [normalise_name(name) for name in record]
    header = list(dict.fromkeys(keys))
    if _is_logged_traffic(header, wanted):
        wanted = replace(wanted, required={LOGGED_MESSAGES: (LOGGED_MESSAGES,)})
    columns = choose_columns(origin, header, wanted) if first_records else {}

    def cells_of(record: dict[str, Any]) -> dict[str, str]:
        values = {normalise_name(name): value for name, value in record.items()}
        cells = {setting: _as_cell(values.get(column)) for setting, column in columns.items()}
        if wanted.others:
            for name, value in record.items():
                cells[f"{EXTRA_COLUMN_PREFIX}{name}"] = value
        return cells

    return Table(columns, ((line, cells_of(record)) for line, record in chain(first_records, remaining)), header)


def _is_logged_traffic(header: Sequence[str], wanted: Columns) -> bool:
    """Return whether records have `messages`, and no column of their own for the input or for the target."""
    if not wanted.takes_structure or LOGGED_MESSAGES not in header:
        return False
    matches = [column for names in wanted.required.values() for column in _matching_columns(header, names)]
    return all(column == LOGGED_MESSAGES for column in matches) and all(":" not in key for key in wanted.required)


def choose_columns(origin: object, header: Sequence[str], wanted: Columns) -> dict[str, str]:
    """Return the header's name for each wanted column. Raise UserError if a required one is missing or ambiguous."""
    chosen: dict[str, str] = {}
    for setting, names in wanted.required.items():
        matches = _matching_columns(header, names)
        if not matches and setting in wanted.may_lack:
            continue
        if len(matches) != 1:
            setting, _, _ = setting.partition(":")
            problem = f"has several columns that could be the {setting}" if matches else f"has no column {names[0]!r}"
            listing = ", ".join(repr(column[:40]) for column in (matches or header)[:20])
            fix = f"set {wanted.group}.{setting} to one of {listing}, each named once in the header"
            raise UserError(f"{origin} {problem}: {fix}.")
        chosen[setting] = matches[0]
    if len(set(chosen.values())) < len(chosen):
        settings = " and ".join(dict.fromkeys(f"{wanted.group}.{key.partition(':')[0]}" for key in chosen))
        raise UserError(f"{origin}: {settings} must name different columns.")

    for setting, names in wanted.optional.items():
        matches = []
        for name in names:
            matches += [column for column in header if normalise_name(column) == name]
        if matches and matches[0] not in chosen.values():
            chosen[setting] = matches[0]
    return chosen


def _matching_columns(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the columns that have the best name exactly, or else loosely, or else have one of the other names."""
    best_name, *other_names = names
    matches = [column for column in header if column == best_name]
    if not matches:
        matches = [column for column in header if normalise_name(column) == normalise_name(best_name)]
    if not matches:
        matches = [column for column in header if normalise_name(column) in other_names]
    return matches


def normalise_name(name: str) -> str:
    """Return a column's name in lower case, with underscores for spaces."""
    return "_".join(without_invisible(cell_text(name)).casefold().split())


class JsonNumber(str):
    """A JSON number as it was written, so that the label 1.10 does not become 1.1."""


class JsonCell(str):
    """The text of a cell that holds another JSON value than a string, with that value."""

    _as_read: Any

    def __new__(cls, as_read: Any) -> "JsonCell":
        cell = super().__new__(cls, cell_text(as_read))
        cell._as_read = as_read
        return cell

    @property
    def value(self) -> Any:
        return json.loads(json.dumps(with_numbers_parsed(self._as_read), default=str), parse_constant=lambda _: None)

    @property
    def elements(self) -> list[str]:
        """The text of each element, if the value is a flat list."""
        is_flat = isinstance(self._as_read, list) and not any(isinstance(part, list | dict) for part in self._as_read)
        return [cell_text(element) for element in self._as_read] if is_flat else []


def _as_cell(value: Any) -> str:
    is_text = value is None or (isinstance(value, str) and not isinstance(value, JsonNumber))
    return cell_text(value) if is_text else JsonCell(value)


def cell_text(value: Any) -> str:
    """Return a value as clean text. A list of strings is joined by semicolons, and other structures become JSON."""
    if value is None:
        text = ""
    elif isinstance(value, str):
        text = value
    elif isinstance(value, list) and all(isinstance(element, str) for element in value):
        text = ";".join(value)
    else:
        text = json.dumps(with_numbers_parsed(value), ensure_ascii=False, default=str)
    text = text.encode(errors="replace").decode()  # JSON can spell half an emoji, which no model accepts.
    return unicodedata.normalize("NFC", text).strip()


def with_numbers_parsed(value: Any) -> Any:
    """Return a copy of a JSON value in which each `JsonNumber` is an int or a float."""
    if isinstance(value, dict):
        return {name: with_numbers_parsed(member) for name, member in value.items()}
    if isinstance(value, list):
        return [with_numbers_parsed(element) for element in value]
    if isinstance(value, JsonNumber):
        return json.loads(value)
    return value
