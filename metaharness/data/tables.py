"""Reads a user's table as they saved it, row by row. Every cell stays text."""

import csv
import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from metaharness.data import binary
from metaharness.errors import UserError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
OTHER = "other:"  # Starts the key of each column that is kept as it is.
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # Rows; a title may stand above the header.
_KEYS_WITHIN = 1000  # Records; the first may lack a key that others have.

Row = tuple[int, dict[str, str]]  # With its line number.
Lines = Callable[[], Iterator[str]]


@dataclass(frozen=True)
class Columns:
    """For each setting, such as `input`, the names that its column may have, the surest first."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)
    group: str = "data"  # Where those settings, and `encoding`, are.
    others: bool = False  # Whether rows also hold every column, by its own name.

    def named(self, **given: str | None) -> "Columns":
        """A column that the user names is required, under that name alone."""
        names = {setting: (str(name),) for setting, name in given.items() if name is not None}
        optional = {setting: usual for setting, usual in self.optional.items() if setting not in names}
        return Columns({**self.required, **names}, optional, self.group, self.others)


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]  # The file's name for each column that it has.
    rows: Iterator[Row]


def read_table(path: Path, wanted: Columns, encoding: str = "utf-8", sheet: str | None = None) -> Table:
    def lines() -> Iterator[str]:
        return _decoded(path, encoding, f"{wanted.group}.encoding")

    match path.suffix.lower():
        case ".csv" | ".tsv":
            table = _delimited(path, lines, wanted)
        case ".json" | ".jsonl" | ".ndjson":
            table = _json(path, lines, wanted)
        case ".parquet":
            table = from_records(path, enumerate(binary.parquet_records(path), 1), wanted)
        case ".xlsx":
            table = _workbook(path, sheet, wanted)
        case _:
            raise UserError(f"Cannot read {path}: save it as one of {', '.join(SUFFIXES)}.")
    if (first := next(table.rows, None)) is None:
        raise UserError(f"{path} has no rows: add some examples.")
    return Table(table.columns, chain([first], table.rows))


def from_records(where: object, records: Iterable[tuple[int, Any]], wanted: Columns) -> Table:
    def checked() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in records:
            if not isinstance(record, dict):
                shape = ", ".join(f'"{names[0]}": ...' for names in wanted.required.values())
                raise UserError(f"{where}, line {line} is not a record: write each as {{{shape}}}.")
            yield line, record

    def row(record: dict[str, Any]) -> dict[str, str]:
        plain = {_plain(name): value for name, value in record.items()}
        others = {f"{OTHER}{name}": _native(value) for name, value in record.items() if wanted.others}
        return {key: _cell(plain.get(name)) for key, name in columns.items()} | others

    rest = checked()
    head = list(islice(rest, _KEYS_WITHIN))
    keys = list(dict.fromkeys(_plain(name) for _, record in head for name in record))
    columns = _choose(where, keys, wanted) if head else {}
    return Table(columns, ((line, row(record)) for line, record in chain(head, rest)))


def _decoded(path: Path, encoding: str, setting: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UserError(
                        f"{path}, line {number} holds a NUL: remove it or, for UTF-16, set {setting}=utf-16-le."
                    )
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise UserError(f"{path} is not {encoding} text: name its encoding, as in {setting}=cp1252.") from error
    except LookupError as error:
        raise UserError(f"{setting}={encoding} is not an encoding: try utf-8, cp1252 or utf-16.") from error


def _plain(name: str) -> str:
    return "_".join(_cell(name).casefold().split())


def _choose(where: object, header: Sequence[str], wanted: Columns) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for setting, names in wanted.required.items():
        found = [column for column in header if column == names[0]]
        found = found or [column for column in header if _plain(column) == _plain(names[0])]
        found = found or [column for column in header if _plain(column) in names[1:]]
        if len(found) != 1:
            problem = f"has several columns that could be the {setting}" if found else f"has no column {names[0]!r}"
            listing = ", ".join(repr(column[:40]) for column in (found or header)[:20])
            fix = f"set {wanted.group}.{setting} to one of {listing}, each named once in the header"
            raise UserError(f"{where} {problem}: {fix}.")
        chosen[setting] = found[0]
    if len(set(chosen.values())) < len(chosen):
        raise UserError(
            f"{where}: {' and '.join(f'{wanted.group}.{name}' for name in chosen)} must name different columns."
        )
    for setting, names in wanted.optional.items():
        found = [column for name in names for column in header if _plain(column) == name]
        if found and found[0] not in chosen.values():
            chosen[setting] = found[0]
    return chosen


def _cells(path: Path, lines: Iterator[str], delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [_cell(cell) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f'{path}, line {line}: {error}. Close the quoted cell, and double each " inside it.') from error


def _unpaired_quotes_kept(line: str) -> str:
    """Where each line of a TSV is a whole row, a quote that does not enclose its cell is part of the text."""

    def quoted(cell: str) -> str:
        encloses = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
        return cell if encloses else '"' + cell.replace('"', '""') + '"'

    return "\t".join(quoted(cell.strip()) for cell in line.split("\t"))


def _likeness_to_a_header(line: int, cells: Sequence[str], wanted: Columns) -> tuple[int, bool, int, int]:
    """The header is the row that names most of what we want; failing that, the first with several cells."""
    named = sum(not {*map(_plain, names)}.isdisjoint(map(_plain, cells)) for names in wanted.required.values())
    return named, sum(map(bool, cells)) > 1, -line, len(cells)


def _places(header: Sequence[str], columns: Mapping[str, str], wanted: Columns) -> dict[str, int]:
    places = {setting: header.index(column) for setting, column in columns.items()}
    for at, name in enumerate(header if wanted.others else ()):
        places[OTHER + (name if header.index(name) == at else f"{name} ({at + 1})")] = at
    return places


def _workbook(path: Path, sheet: str | None, wanted: Columns) -> Table:
    sheets = {}
    for name, cells in binary.sheets(path).items():
        rows = ((line, [*map(_cell, row)]) for line, row in enumerate(cells, 1) if any(map(str.strip, row)))
        if head := list(islice(rows, _HEADER_WITHIN)):
            start, header = max(head, key=lambda row: _likeness_to_a_header(row[0], row[1], wanted))
            sheets[name] = _likeness_to_a_header(start, header, wanted)[0], start, header, chain(head, rows)
    if not sheets:
        return Table({}, iter(()))
    most = max(named for named, *_ in sheets.values())
    fitting = [name for name, (named, *_) in sheets.items() if (name == sheet if sheet else named == most)]
    if len(fitting) != 1:
        problem = "several sheets that could hold the examples" if fitting else f"no sheet {sheet!r}"
        raise UserError(f"{path} has {problem}: set data.sheet to one of {', '.join(map(repr, fitting or sheets))}.")
    _, start, header, body = sheets[fitting[0]]
    columns = _choose(path, header, wanted)
    places = _places(header, columns, wanted).items()
    kept = ((line, row) for line, row in body if line > start and row != header)
    return Table(columns, ((line, {key: row[at] if at < len(row) else "" for key, at in places}) for line, row in kept))


def _delimited(path: Path, lines: Lines, wanted: Columns) -> Table:
    csv.field_size_limit(2**31 - 1)
    heads = [
        (delimiter, line, cells)
        for delimiter in _DELIMITERS
        for line, cells in islice(_cells(path, lines(), delimiter, strict=False), _HEADER_WITHIN)
    ]
    if not heads:
        return Table({}, iter(()))
    delimiter, start, header = max(heads, key=lambda head: _likeness_to_a_header(head[1], head[2], wanted))
    columns = _choose(path, header, wanted)
    places = _places(header, columns, wanted)
    body = (line for line in islice(lines(), start, None) if line.strip())
    whole_lines = delimiter == "\t" and all(line.count("\t") == len(header) - 1 for line in body)

    def rows() -> Iterator[Row]:
        text = map(_unpaired_quotes_kept, lines()) if whole_lines else lines()
        whole = list(lines()) if len(header) == 1 else []
        for line, cells in _cells(path, text, delimiter, strict=True):
            if line <= start or cells == header:
                continue
            if len(header) == 1 < len(cells):  # With one column, a delimiter can only be part of the text.
                cells = [_cell(whole[line - 1])]
            if any(cells[len(header) :]):
                raise UserError(
                    f"{path}, line {line} has more cells than the header: quote text that holds {delimiter!r}."
                )
            if any(delimiter == "\t" and "\t" in cell and "\n" in cell for cell in cells):
                raise UserError(f'{path}, line {line}: a " seems to join several rows. Remove it, or use JSON Lines.')
            yield line, {setting: cells[at] if at < len(cells) else "" for setting, at in places.items()}

    return Table(columns, rows())


def _json(path: Path, lines: Lines, wanted: Columns) -> Table:
    """JSON Lines, or one JSON list, whose records are then numbered in place of lines."""

    def values() -> Iterator[tuple[int, Any]]:
        whole = next(filter(str.strip, lines()), "").lstrip().startswith("[")
        for line, part in [(1, "".join(lines()))] if whole else enumerate(lines(), 1):
            if not part.strip():
                continue
            try:
                value = json.loads(part.rstrip(), parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None)
            except json.JSONDecodeError as error:
                where = f"{path}, line {line + error.lineno - 1}"
                raise UserError(f"{where} is not JSON ({error.msg}): write one record on each line.") from error
            yield from enumerate(value, 1) if whole else [(line, value)]

    return from_records(path, values(), wanted)


class _Number(str):
    """A JSON number as it was written, so that the label 1.10 stays that."""


def _native(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _native(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_native, value)]
    return json.loads(value) if isinstance(value, _Number) else value


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ";".join(value)
    text = (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else json.dumps(_native(value), ensure_ascii=False, default=str)
    )
    # JSON can spell half an emoji, which no model takes.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).strip()
