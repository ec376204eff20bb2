"""Reads Parquet and Excel files, as the text that their cells show."""

import datetime
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from metaharness.errors import UserError

# An Excel format such as `000`, `0.00` or `0.0%`.
_SIMPLE_NUMBER_FORMAT = re.compile(r"(?P<whole>0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")


def parquet_records(path: Path, *, with_label_names: bool) -> Iterator[dict[str, Any]]:
    """Yield each row of a Parquet file, by column name. Labels that are stored as numbers can be given their names."""
    from pyarrow import parquet

    with path.open("rb") as file, _explain_read_errors(path, "Parquet"):
        table = parquet.ParquetFile(file)
        label_names = _label_names(table.schema_arrow.metadata or {}) if with_label_names else {}
        for batch in table.iter_batches(1024):
            columns = [_column_values(column) for column in batch.columns]
            for row in zip(*columns, strict=True):
                record = zip(batch.column_names, row, strict=True)
                yield {name: scalar(named_label(value, label_names.get(name))) for name, value in record}


def named_label(value: Any, names: Sequence[str] | None) -> Any:
    """Return the name of a label, or of each in a list. The hub writes -1 for an example that has none."""
    if names and isinstance(value, list):
        return [named_label(element, names) for element in value]
    if names and type(value) is int:
        return names[value] if value >= 0 else None
    return value


def _label_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Return the names of the labels of each column, from the metadata that Hugging Face's `datasets` writes."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    names = {}
    for column, feature in features.items():
        if isinstance(feature, list) and feature:
            feature = feature[0]
        if isinstance(feature, dict):
            feature = feature.get("feature", feature)  # A list of labels.
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names[column] = feature["names"]
    return names


def _column_values(column: Any) -> Any:
    if column.type == "float32":
        column = column.cast("string").cast("float64")  # By way of text, so that 0.1 does not become 0.10000000149.
    return column.to_pylist()


def sheets(path: Path) -> dict[str, Iterator[list[str]]]:
    """Return the rows of each Excel sheet that is not hidden. A formula gives the value that was saved with it."""
    import openpyxl

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Many programs state them wrongly.
        with _explain_read_errors(path, "Excel"):
            for row in sheet.iter_rows():
                yield [_displayed_text(cell) for cell in row]

    content = io.BytesIO(path.read_bytes())
    with _explain_read_errors(path, "Excel"):
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    return {sheet.title: rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def scalar(value: Any) -> Any:
    """Return a typed value as text, or None for NaN. None, booleans, lists and dicts are returned as they are."""
    match value:
        case float() if math.isnan(value):
            return None
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))  # A column of whole numbers with gaps is stored as floats.
        case datetime.date() | datetime.time():
            return str(value).removesuffix(" 00:00:00")
        case bytes():
            return value.decode(errors="backslashreplace")
        case None | bool() | list() | dict():
            return value
    return str(value)


def _displayed_text(cell: Any) -> str:
    """Return a cell's value as Excel shows it."""
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if cell.data_type == "e":  # An error, such as #N/A.
        return ""
    if isinstance(cell.value, int | float):
        formatted = _format_number(cell.value, cell.number_format or "")
        if formatted is not None:
            return formatted
    return str(unescape(scalar(cell.value) or ""))


def _format_number(number: float, number_format: str) -> str | None:
    """Apply an Excel format. Return None if it is not a simple one, or if it would hide digits."""
    match = _SIMPLE_NUMBER_FORMAT.fullmatch(number_format)
    if match is None:
        return None
    if match["percent"]:
        number *= 100
    decimals = len(match["decimals"] or "")
    if round(number, decimals) != round(number, 10):
        return None
    return f"{number:.{decimals}f}".zfill(len(match["whole"])) + match["percent"]


@contextmanager
def _explain_read_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries pass on whatever their ZIP, XML or Arrow readers raise.
        cause = str(error).partition("\n")[0][:150]
        raise UserError(
            f"{path} cannot be read as {format_name} ({cause}): save it again, with no password."
        ) from error
