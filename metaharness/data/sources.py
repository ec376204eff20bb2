"""Where data sets come from. `user_files` and `published` are `_target_`s in `conf/data`."""

import ast
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from metaharness.data import binary, hub, splits
from metaharness.data.dataset import SPLITS, Dataset, Item
from metaharness.data.download import download
from metaharness.data.formats import read_table
from metaharness.data.tables import SUFFIXES, Columns, ListCell, Table, from_records
from metaharness.errors import UserError

# The columns that are looked for when the user names none.
DEFAULT_COLUMNS = Columns(
    required={
        "input": ("input", "text", "question", "problem"),
        "target": ("target", "label", "answer", "category"),
    }
)

_MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 500 * _MEGABYTE
MAX_ROWS = 1_000_000
MAX_ROW_CHARACTERS = 1_000_000

# What a target that is a list stands for.
Lists = Literal["accepted answers", "one value", "unclear"]
_LISTS_BY_GRADER: dict[str, Lists] = {
    "": "unclear",
    **dict.fromkeys(("label", "exact", "numeric", "math"), "accepted answers"),
}

# Returns a file's examples, and a note on how it was read.
Reader = Callable[[Path], tuple[list[Item], str]]


def user_files(
    path: str,
    input: str | None,
    target: str | None,
    encoding: str,
    instruction: str,
    grader: str,
    seed: int,
    sheet: str | None = None,
    subset: str | None = None,
    reader_version: int = 1,  # The settings of the first release lack it.
) -> Dataset:
    """Read a data set from the user's file, from their folder of splits, or from the hub."""
    wanted = replace(DEFAULT_COLUMNS, reader_version=reader_version).with_chosen_names(input=input, target=target)
    lists = _LISTS_BY_GRADER.get(grader or "", "one value")
    if path.startswith(hub.PREFIX):
        dataset = _from_hub(path.removeprefix(hub.PREFIX), subset, wanted, lists, seed)
    else:
        dataset = from_files(Path(path), lambda file: read_items(file, wanted, str(encoding), sheet, lists), seed)
    return replace(dataset, instruction=str(instruction or ""), grader=grader or "")


def _from_hub(id: str, subset: str | None, wanted: Columns, lists: Lists, seed: int) -> Dataset:
    """Read a hub data set's training split as if it were one file, since test splits there often hide their labels."""
    with hub.stream(id, "train", subset) as rows:
        features = rows.features or {}
        class_names = {column: feature.names for column, feature in features.items() if hasattr(feature, "names")}

        def decode(column: str, value: Any) -> Any:
            if column in class_names and isinstance(value, int):
                return class_names[column][value] if value >= 0 else None
            return binary.scalar(value)

        def to_record(row: Mapping[str, Any]) -> dict[str, Any]:
            return {column: decode(column, value) for column, value in row.items()}

        table = from_records(id, enumerate(map(to_record, rows), 1), wanted)
        items, note = _to_items(id, table, wanted, lists)
    return Dataset(name="", splits=splits.split(items, seed), notes=[note])


def from_files(root: Path, read: Reader, seed: int, shares: splits.Shares = splits.SHARES) -> Dataset:
    """Read one file and split it, or read a folder that has a file for each split."""
    if not root.exists():
        raise UserError(f"{root} does not exist: correct data.path.")
    if not root.is_dir():
        items, note = read(root)
        return Dataset(name="", splits=splits.split(items, seed, shares), notes=[note])
    items_by_split = {}
    notes = []
    for split in SPLITS:
        file = file_named(root, split)
        if file:
            items, note = read(file)
            items_by_split[split] = items
            notes.append(note)
    if "search" not in items_by_split:
        raise UserError(f"{root}{os.sep} has no search.csv or search.jsonl: add one, or point data.path at one file.")
    return Dataset(name="", splits=items_by_split, notes=notes)


def published(
    folder: str, files: Mapping[str, Mapping[str, str]], instruction: str, grader: str, target_prefix: str = ""
) -> Dataset:
    """Download a public data set with fixed splits. `files` has the `name` and `sha256` of each split's file."""
    items_by_split = {}
    for split, file in files.items():
        path = download(f"{folder}/{file['name']}", file["sha256"])
        items, _ = read_items(path, replace(DEFAULT_COLUMNS, reader_version=1), "utf-8")
        items_by_split[split] = [Item(item.id, item.input, item.target.removeprefix(target_prefix)) for item in items]
    return Dataset(name="", splits=items_by_split, instruction=instruction, grader=grader)


def file_named(folder: Path, stem: str) -> Path | None:
    """Return the folder's table with this name, in any format, or None. Raise UserError if there are several."""
    files = sorted(file for file in folder.iterdir() if file.stem.lower() == stem and file.suffix.lower() in SUFFIXES)
    if len(files) > 1:
        raise UserError(f"{folder} holds both {files[0].name} and {files[1].name}: keep one.")
    return files[0] if files else None


def read_items(
    path: Path, wanted: Columns, encoding: str, sheet: str | None = None, lists: Lists = "one value"
) -> tuple[list[Item], str]:
    """Return a file's examples, and a note that tells the user how it was read."""
    return _to_items(path.name, read_table_within_limits(path, wanted, encoding, sheet), wanted, lists)


def read_table_within_limits(path: Path, wanted: Columns, encoding: str, sheet: str | None) -> Table:
    """Read a table, or raise UserError if its file is missing or too large."""
    if not path.is_file():
        raise UserError(f"{path} is not a file: correct the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES // _MEGABYTE} MB: use a part of it.")
    return read_table(path, wanted, encoding, sheet)


def _to_items(name: str, table: Table, wanted: Columns, lists: Lists) -> tuple[list[Item], str]:
    """Return an example for each complete row, and a note on the columns used and the rows left out."""
    items: list[Item] = []
    skipped_lines: list[int] = []
    for line, row in table.rows:
        if len(items) + len(skipped_lines) == MAX_ROWS:
            raise UserError(f"{name} is over the limit of {MAX_ROWS:,} rows: use a part of it.")
        if sum(len(cell) for cell in row.values()) > MAX_ROW_CHARACTERS:
            raise UserError(f"{name}, line {line} is over the limit of {MAX_ROW_CHARACTERS:,} characters: shorten it.")
        target = row.get("target", "")
        also_accepted: list[str] = []
        if wanted.reader_version > 1:
            target, *also_accepted = _accepted_answers(target, lists, where=f"{name}, line {line}")
        reference = row.get("reference", "")
        if row["input"] and (target or reference):
            item_id = f"{len(items) + 1:04}"
            items.append(Item(item_id, row["input"], str(target), reference, also_accepted=tuple(also_accepted)))
        else:
            skipped_lines.append(line)
    columns = ", ".join(f"{setting} {column!r}" for setting, column in table.columns.items())
    note = f"{name}: {len(items)} rows, {columns}."
    if skipped_lines:
        note += f" Left out {len(skipped_lines)} with an empty input or target, the first on line {skipped_lines[0]}."
    return items, note


def _accepted_answers(target: str, lists: Lists, where: str) -> list[str]:
    """Return the answers that a cell accepts, without invisible characters. Usually there is one."""
    answers = [target]
    if lists != "one value":
        answers = _elements_of(target) or answers
    answers = list(dict.fromkeys(splits.without_invisible(answer).strip() for answer in answers))
    if len(answers) > 1 and lists == "unclear":
        raise UserError(
            f"{where} has a list as its target. If any one of them is right, set data.grader=label, or exact, numeric "
            "or math. If the answer must have them all, set data.grader=label_set."
        )
    return answers


def _elements_of(cell: str) -> list[str]:
    """Return the elements of a list, be it a real one or one of quoted strings as pandas writes it into a CSV file."""
    elements = cell.elements if isinstance(cell, ListCell) else []
    if not elements and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with_commas = re.sub(r"""(?<=['"])\s+(?=['"])""", ",", cell)  # NumPy writes an array without them.
            elements = [str(element).strip() for element in ast.literal_eval(with_commas)]
    return [element for element in elements if element]
