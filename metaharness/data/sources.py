"""Where data sets come from. `user_files` and `published` are `_target_`s in `conf/data`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.data import binary, hub, splits
from metaharness.data.dataset import READER_VERSION, SPLITS, Dataset, Item
from metaharness.data.download import download
from metaharness.data.formats import read_table
from metaharness.data.rows import Reading, to_items
from metaharness.data.tables import SUFFIXES, Columns, Table, from_records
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
    structured: bool = False,
    needs_targets: bool = True,
) -> Dataset:
    """Read a data set from the user's file, from their folder of splits, or from the hub."""
    wanted = columns_for(input, target, reader_version, needs_targets=needs_targets)
    reading = Reading(grader or "", structured, reader_version)
    if path.startswith(hub.PREFIX):
        dataset = _from_hub(path.removeprefix(hub.PREFIX), subset, wanted, reading, seed)
    else:
        dataset = from_files(Path(path), lambda file: read_items(file, wanted, str(encoding), sheet, reading), seed)
    return replace(dataset, instruction=str(instruction or ""), grader=grader or "")


def must_pass_cases(
    path: Path,
    *,
    input: str | None,
    target: str | None,
    encoding: str,
    grader: str,
    structured: bool,
    needs_targets: bool,
) -> list[Item]:
    """Read a file of must-pass cases. Their other columns become hidden fields."""
    wanted = replace(columns_for(input, target, READER_VERSION, needs_targets=needs_targets), others=True)
    table = read_table_within_limits(path, wanted, str(encoding), sheet=None)
    filled_rows = [(line, row) for line, row in table.rows if any(row[setting] for setting in table.columns)]
    reading = Reading(grader, structured, READER_VERSION)
    cases, _ = to_items(path.name, replace(table, rows=iter(filled_rows)), reading)
    if len(cases) < len(filled_rows):
        raise UserError(f"{path} has a must-pass case with an empty input or target: fill it in, or remove it.")
    return cases


def columns_for(input: str | None, target: str | None, reader_version: int, *, needs_targets: bool) -> Columns:
    may_lack = frozenset() if needs_targets else frozenset({"target"})
    usual = replace(DEFAULT_COLUMNS, reader_version=reader_version, may_lack=may_lack, takes_structure=True)
    return usual.with_chosen_names(input=input, target=target)


def _from_hub(id: str, subset: str | None, wanted: Columns, reading: Reading, seed: int) -> Dataset:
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
        items, note = to_items(id, table, reading)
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
    path: Path, wanted: Columns, encoding: str, sheet: str | None = None, reading: Reading | None = None
) -> tuple[list[Item], str]:
    """Return a file's examples, and a note that tells the user how it was read."""
    table = read_table_within_limits(path, wanted, encoding, sheet)
    return to_items(path.name, table, reading or Reading(reader_version=wanted.reader_version))


def read_table_within_limits(path: Path, wanted: Columns, encoding: str, sheet: str | None) -> Table:
    """Read a table, or raise UserError if its file is missing or too large."""
    if not path.is_file():
        raise UserError(f"{path} is not a file: correct the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES // _MEGABYTE} MB: use a part of it.")
    return read_table(path, wanted, encoding, sheet)
