"""Parquet and Excel files, as the text that their cells show."""

import datetime
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from metaharness.errors import UserError


def parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    from pyarrow import parquet

    with path.open("rb") as file, _readable(path, "Parquet"):
        for batch in parquet.ParquetFile(file).iter_batches(1024):
            # By way of text, so that a 32-bit 0.1 does not become 0.10000000149.
            columns = (
                each.cast("string").cast("float64") if each.type == "float32" else each for each in batch.columns
            )
            for row in zip(*(each.to_pylist() for each in columns), strict=True):
                yield dict(zip(batch.column_names, map(scalar, row), strict=True))


def sheets(path: Path) -> dict[str, Iterator[list[str]]]:
    """The rows of each sheet that is not hidden. A formula gives the value that was saved with it."""
    import openpyxl

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Many programs state them wrongly.
        with _readable(path, "Excel"):
            yield from ([_shown(cell) for cell in row] for row in sheet.iter_rows())

    content = io.BytesIO(path.read_bytes())
    with _readable(path, "Excel"):
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    return {sheet.title: rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def scalar(value: Any) -> Any:
    """A column of whole numbers with gaps is stored as floats."""
    match value:
        case float() if math.isnan(value):
            return None
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case datetime.date() | datetime.time():
            return str(value).removesuffix(" 00:00:00")
        case bytes():
            return value.decode(errors="backslashreplace")
        case None | bool() | list() | dict():
            return value
    return str(value)


def _shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if cell.data_type == "e":  # Such as #N/A.
        return ""
    if isinstance(cell.value, int | float) and (form := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")):
        whole, decimals, percent = form.groups("")
        value = cell.value * (100 if percent else 1)
        if round(value, len(decimals)) == round(value, 10):  # A format that would hide digits is not followed.
            return f"{value:.{len(decimals)}f}".zfill(len(whole)) + percent
    return str(unescape(scalar(cell.value) or ""))


@contextmanager
def _readable(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries pass on whatever their ZIP, XML or Arrow readers raise.
        cause = str(error).partition("\n")[0][:150]
        raise UserError(f"{path} cannot be read as {kind} ({cause}): save it again, with no password.") from error
