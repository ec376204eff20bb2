"""Where data sets come from. Each function here is a `_target_` in `conf/data`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.data import binary, hub, splits
from metaharness.data.dataset import SPLITS, Dataset, Item
from metaharness.data.download import download
from metaharness.data.tables import SUFFIXES, Columns, Table, from_records, read_table
from metaharness.errors import UserError

USUAL = Columns(
    {"input": ("input", "text", "question", "problem"), "target": ("target", "label", "answer", "category")}
)

MAX_FILE_BYTES, MAX_ROWS, MAX_ROW_CHARACTERS = 500 << 20, 1_000_000, 1_000_000

Reader = Callable[[Path], tuple[list[Item], str]]  # A file's examples, and a note on how it was read.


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
) -> Dataset:
    wanted = USUAL.named(input=input, target=target)
    if path.startswith(hub.PREFIX):
        dataset = _from_hub(path.removeprefix(hub.PREFIX), subset, wanted, seed)
    else:
        dataset = from_files(Path(path), lambda file: read_items(file, wanted, str(encoding), sheet), seed)
    return replace(dataset, instruction=str(instruction or ""), grader=grader or "")


def _from_hub(id: str, subset: str | None, wanted: Columns, seed: int) -> Dataset:
    """Its training split is treated like one file. Test splits on the hub often hide their labels."""
    with hub.stream(id, "train", subset) as rows:
        names = {column: kind.names for column, kind in (rows.features or {}).items() if hasattr(kind, "names")}

        def named(column: str, value: Any) -> Any:
            if column in names and isinstance(value, int):
                return names[column][value] if value >= 0 else None
            return binary.scalar(value)

        records = ({column: named(column, value) for column, value in row.items()} for row in rows)
        items, note = _items(id, from_records(id, enumerate(records, 1), wanted))
    return Dataset("", splits.split(items, seed), notes=[note])


def from_files(root: Path, read: Reader, seed: int, shares: splits.Shares = splits.SHARES) -> Dataset:
    """One file, which is split here, or a folder with a file for each split."""
    if not root.exists():
        raise UserError(f"{root} does not exist: correct data.path.")
    if not root.is_dir():
        items, note = read(root)
        return Dataset("", splits.split(items, seed, shares), notes=[note])
    files = {name: read(file) for name in SPLITS if (file := file_named(root, name))}
    if "search" not in files:
        raise UserError(f"{root}{os.sep} has no search.csv or search.jsonl: add one, or point data.path at one file.")
    return Dataset("", {name: items for name, (items, _) in files.items()}, notes=[note for _, note in files.values()])


def published(
    folder: str, files: Mapping[str, Mapping[str, str]], instruction: str, grader: str, target_prefix: str = ""
) -> Dataset:
    """A public set with fixed splits, each a file at a pinned address with a checksum."""
    parts = {}
    for name, file in files.items():
        items, _ = read_items(download(f"{folder}/{file['name']}", file["sha256"]), USUAL, "utf-8")
        parts[name] = [Item(item.id, item.input, item.target.removeprefix(target_prefix)) for item in items]
    return Dataset("", parts, instruction, grader=grader)


def file_named(folder: Path, stem: str) -> Path | None:
    found = sorted(each for each in folder.iterdir() if each.stem.lower() == stem and each.suffix.lower() in SUFFIXES)
    if len(found) > 1:
        raise UserError(f"{folder} holds both {found[0].name} and {found[1].name}: keep one.")
    return found[0] if found else None


def read_items(path: Path, wanted: Columns, encoding: str, sheet: str | None = None) -> tuple[list[Item], str]:
    return _items(path.name, limited_table(path, wanted, encoding, sheet))


def limited_table(path: Path, wanted: Columns, encoding: str, sheet: str | None) -> Table:
    if not path.is_file():
        raise UserError(f"{path} is not a file: correct the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB: use a part of it.")
    return read_table(path, wanted, encoding, sheet)


def _items(name: str, table: Table) -> tuple[list[Item], str]:
    items: list[Item] = []
    gaps: list[int] = []
    for line, row in table.rows:
        if len(items) + len(gaps) == MAX_ROWS:
            raise UserError(f"{name} is over the limit of {MAX_ROWS:,} rows: use a part of it.")
        if sum(map(len, row.values())) > MAX_ROW_CHARACTERS:
            raise UserError(f"{name}, line {line} is over the limit of {MAX_ROW_CHARACTERS:,} characters: shorten it.")
        if row["input"] and (row.get("target") or row.get("reference")):
            items.append(Item(f"{len(items) + 1:04}", row["input"], row.get("target", ""), row.get("reference", "")))
        else:
            gaps.append(line)
    columns = ", ".join(f"{setting} {column!r}" for setting, column in table.columns.items())
    note = f"{name}: {len(items)} rows, {columns}."
    if gaps:
        note += f" Left out {len(gaps)} with an empty input or target, the first on line {gaps[0]}."
    return items, note
