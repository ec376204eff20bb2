"""Reads a user's table as they saved it: as CSV, TSV, JSON, Parquet or Excel. Every cell stays text."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from metaharness.data import binary, json_tables, shifted_rows
from metaharness.data.tables import (
    EXTRA_COLUMN_PREFIX,
    SUFFIXES,
    Columns,
    JsonNumber,
    Row,
    Table,
    cell_text,
    choose_columns,
    from_records,
    normalise_name,
)
from metaharness.errors import UserError

_DELIMITERS = ",;\t|"
_ROWS_SCANNED_FOR_HEADER = 20  # A title may stand above the header.

# Reads a file's lines from the start, each time that it is called.
ReadLines = Callable[[], Iterator[str]]


class _RawRow(NamedTuple):
    """A row of a delimited file or a worksheet, before its cells are matched to columns."""

    line: int
    cells: list[str]
    as_written: Sequence[str] = ()  # The same cells, with their spaces.
    last_line: int = 0


def read_table(path: Path, wanted: Columns, encoding: str = "utf-8", sheet: str | None = None) -> Table:
    """Read a file in the format that its suffix names. Raise UserError if it is unreadable or has no rows."""

    def read_lines() -> Iterator[str]:
        return _decoded_lines(path, encoding, setting=f"{wanted.group}.encoding")

    match path.suffix.lower():
        case ".csv" | ".tsv":
            table = _read_delimited(path, read_lines, wanted)
        case ".json" | ".jsonl" | ".ndjson":
            table = from_records(path, _json_records(path, read_lines, wanted), wanted)
        case ".parquet":
            records = binary.parquet_records(path, with_label_names=wanted.reader_version > 1)
            table = from_records(path, enumerate(records, 1), wanted)
        case ".xlsx":
            table = _read_workbook(path, sheet, wanted)
        case _:
            raise UserError(f"Cannot read {path}: save it as one of {', '.join(SUFFIXES)}.")
    first_row = next(table.rows, None)
    if first_row is None:
        raise UserError(f"{path} has no rows: add some examples.")
    return Table(table.columns, chain([first_row], table.rows), table.header)


def _decoded_lines(path: Path, encoding: str, setting: str) -> Iterator[str]:
    """Yield a text file's lines. Error messages tell the user to correct `setting`."""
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


def _json_records(path: Path, read_lines: ReadLines, wanted: Columns) -> Iterator[tuple[int, Any]]:
    """Yield each value of a JSON Lines file with its line number, or each row of one JSON value with its position."""
    first_line = next((line for line in read_lines() if line.strip()), "")
    if first_line.lstrip().startswith("["):
        yield from enumerate(_parse_json(path, "".join(read_lines()), first_line=1), 1)
        return
    document = _single_object_in(path, read_lines) if wanted.reader_version > 1 else None
    if document is not None:
        yield from enumerate(json_tables.records_in(document, path, wanted), 1)
        return
    for number, line in enumerate(read_lines(), 1):
        if line.strip():
            yield number, _parse_json(path, line, first_line=number)


def _single_object_in(path: Path, read_lines: ReadLines) -> dict[str, Any] | None:
    """Return the one JSON object that a file holds, or None if it holds anything else."""
    first_lines = list(islice((line for line in read_lines() if line.strip()), 2))
    if len(first_lines) == 2 and first_lines[1].startswith("{"):
        return None  # It is JSON Lines, and need not be read whole.
    with suppress(UserError):
        document = _parse_json(path, "".join(read_lines()), first_line=1)
        if isinstance(document, dict):
            return document
    return None


def _parse_json(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip(), parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UserError(f"{path}, line {line} is not JSON ({error.msg}): write one record on each line.") from error


def _read_delimited(path: Path, read_lines: ReadLines, wanted: Columns) -> Table:
    """Read a CSV or TSV file, with the delimiter that gives the likeliest header."""
    csv.field_size_limit(2**31 - 1)
    candidates = []
    for delimiter in _DELIMITERS:
        filled_rows = (row for row in _split_rows(path, read_lines(), delimiter, strict=False) if any(row.cells))
        first_rows = list(islice(filled_rows, _ROWS_SCANNED_FOR_HEADER))
        for index, row in enumerate(first_rows):
            if wanted.reader_version == 1 or _could_be_header(row, first_rows[index + 1 :], is_first=index == 0):
                candidates.append((delimiter, row))
    if not candidates:
        return Table({}, iter(()))
    delimiter, header = max(candidates, key=lambda candidate: _header_score(candidate[1], wanted))
    columns = choose_columns(path, header.cells, wanted)
    positions = _column_positions(header.cells, columns, wanted)
    width = len(header.cells)

    def rows() -> Iterator[Row]:
        lines = list(read_lines())
        body = (line for line in lines[header.line :] if line.strip())
        each_line_is_a_row = delimiter == "\t" and all(line.count("\t") == width - 1 for line in body)
        quoted_lines = [_escape_stray_quotes(line) for line in lines] if each_line_is_a_row else lines
        parsed = []
        for row in _without_trailing_blanks(_split_rows(path, iter(quoted_lines), delimiter, strict=True)):
            is_filler = not any(row.cells) or row.cells == header.cells
            if row.line <= header.line or (is_filler and not wanted.others):
                continue
            text = "".join(lines[row.line - 1 : row.last_line])
            if wanted.others:
                row = row._replace(as_written=_cells_as_written(text, delimiter, row))
            if width == 1 and len(row.cells) > 1:  # With one column, a delimiter can only be part of the text.
                row = row._replace(cells=[cell_text(text)], as_written=[text.removesuffix("\n")])
            if any(row.cells[width:]):
                raise UserError(
                    f"{path}, line {row.line} has more cells than the header: quote text that holds {delimiter!r}."
                )
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in row.cells):
                raise UserError(
                    f'{path}, line {row.line}: a " seems to join several rows. Remove it, or use JSON Lines.'
                )
            if not is_filler:
                parsed.append(shifted_rows.ParsedRow(row.line, row.cells, text))
            yield row.line, _pick_cells(row, positions)
        if wanted.reader_version > 1:
            shifted_rows.check_rows(path, parsed, delimiter, width, positions.get("target"))

    return Table(columns, rows(), header.cells)


def _could_be_header(row: _RawRow, later_rows: Sequence[_RawRow], *, is_first: bool) -> bool:
    """Return False for a later row that has far more cells than those below it. It is a text with commas in it."""
    as_wide = sum(len(later.cells) > 1 for later in later_rows)
    return is_first or len(row.cells) == 1 or (bool(later_rows) and 2 * as_wide > len(later_rows))


def _split_rows(path: Path, lines: Iterator[str], delimiter: str, *, strict: bool) -> Iterator[_RawRow]:
    """Yield each row, with the lines on which it starts and ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield _RawRow(line, [cell_text(cell) for cell in cells], cells, reader.line_num)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f'{path}, line {line}: {error}. Close the quoted cell, and double each " inside it.') from error


def _cells_as_written(text: str, delimiter: str, row: _RawRow) -> Sequence[str]:
    """Return a row's cells with the spaces at their start, unless a quote after such a space is then misread."""
    with suppress(csv.Error):
        cells = next(csv.reader(io.StringIO(text), delimiter=delimiter), [])
        if [cell_text(cell) for cell in cells] == row.cells:
            return cells
    return row.as_written


def _without_trailing_blanks(rows: Iterator[_RawRow]) -> Iterator[_RawRow]:
    blank_rows: list[_RawRow] = []
    for row in rows:
        if any(row.cells):
            yield from blank_rows
            blank_rows = []
            yield row
        else:
            blank_rows.append(row)


def _escape_stray_quotes(line: str) -> str:
    """Quote the cells of a TSV line that is a whole row, so that a quote that does not enclose its cell stays text."""
    cells = []
    for cell in line.split("\t"):
        cell = cell.strip()
        is_enclosed = len(cell) > 1 and cell.startswith('"') and cell.endswith('"')
        has_lone_quote_inside = '"' in cell[1:-1].replace('""', "")
        if not is_enclosed or has_lone_quote_inside:
            cell = '"' + cell.replace('"', '""') + '"'
        cells.append(cell)
    return "\t".join(cells)


@dataclass(frozen=True)
class _Worksheet:
    header: _RawRow
    rows: Iterator[_RawRow]  # Every row, the header and any above it included.


def _read_workbook(path: Path, sheet_name: str | None, wanted: Columns) -> Table:
    """Read one sheet of an Excel file."""
    sheets = {}
    for name, all_rows in binary.sheets(path).items():
        rows, rows_to_scan = tee(_without_trailing_blanks(_numbered_rows(all_rows)))
        first_rows = list(islice((row for row in rows_to_scan if any(row.cells)), _ROWS_SCANNED_FOR_HEADER))
        if first_rows:
            sheets[name] = _Worksheet(max(first_rows, key=lambda row: _header_score(row, wanted)), rows)
    if not sheets:
        return Table({}, iter(()))
    sheet = _choose_sheet(path, sheets, sheet_name, wanted)
    columns = choose_columns(path, sheet.header.cells, wanted)
    positions = _column_positions(sheet.header.cells, columns, wanted)
    body = (row for row in sheet.rows if row.line > sheet.header.line)
    if not wanted.others:
        body = (row for row in body if any(row.cells) and row.cells != sheet.header.cells)
    return Table(columns, ((row.line, _pick_cells(row, positions)) for row in body), sheet.header.cells)


def _numbered_rows(rows: Iterator[list[str]]) -> Iterator[_RawRow]:
    for line, cells in enumerate(rows, 1):
        yield _RawRow(line, [cell_text(cell) for cell in cells], cells)


def _choose_sheet(path: Path, sheets: Mapping[str, _Worksheet], sheet_name: str | None, wanted: Columns) -> _Worksheet:
    """Return the sheet that the user named, or else the only one that has the most of the required columns."""
    if sheet_name:
        matches = [name for name in sheets if name == sheet_name]
    else:
        counts = {name: _count_required_columns(sheet.header.cells, wanted) for name, sheet in sheets.items()}
        matches = [name for name, count in counts.items() if count == max(counts.values())]
    if len(matches) != 1:
        problem = "several sheets that could hold the examples" if matches else f"no sheet {sheet_name!r}"
        listing = ", ".join(repr(name) for name in matches or sheets)
        raise UserError(f"{path} has {problem}: set data.sheet to one of {listing}.")
    return sheets[matches[0]]


def _header_score(row: _RawRow, wanted: Columns) -> tuple[int, bool, int, int]:
    """Return a sort key that is highest for the likeliest header.

    That is the first row that names the most required columns. One cell that does not name them all may be a title.
    """
    required_columns = _count_required_columns(row.cells, wanted)
    names_them_all = wanted.reader_version > 1 and required_columns == len(wanted.required)
    has_several_cells = len([cell for cell in row.cells if cell]) > 1
    return required_columns, names_them_all or has_several_cells, -row.line, len(row.cells)


def _count_required_columns(cells: Sequence[str], wanted: Columns) -> int:
    cell_names = {normalise_name(cell) for cell in cells}
    count = 0
    for names in wanted.required.values():
        if any(normalise_name(name) in cell_names for name in names):
            count += 1
    return count


def _column_positions(header: Sequence[str], columns: Mapping[str, str], wanted: Columns) -> dict[str, int]:
    """Return the position in the header of each column that a row will hold, by its key in that row."""
    positions = {setting: header.index(column) for setting, column in columns.items()}
    if wanted.others:
        for position, name in enumerate(header):
            is_repeat = name in header[:position]
            key = f"{EXTRA_COLUMN_PREFIX}{name} ({position + 1})" if is_repeat else f"{EXTRA_COLUMN_PREFIX}{name}"
            positions[key] = position
    return positions


def _pick_cells(row: _RawRow, positions: Mapping[str, int]) -> dict[str, str]:
    """Return the cells at these positions, by key. Those that a short row lacks are empty."""
    picked = {}
    for key, position in positions.items():
        cells = row.as_written if key.startswith(EXTRA_COLUMN_PREFIX) else row.cells
        picked[key] = cells[position] if position < len(cells) else ""
    return picked
