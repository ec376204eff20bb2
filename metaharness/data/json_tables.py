"""Finds the records in a JSON file that is one object, as pandas and many other tools write a table."""

from pathlib import Path
from typing import Any

from metaharness.data.tables import LOGGED_MESSAGES, Columns, normalise_name
from metaharness.errors import UserError
from metaharness.harness.values import is_conversation


def records_in(document: dict[str, Any], path: Path, wanted: Columns) -> list[Any]:
    """Return the rows of the table that an object holds. If it holds none, it is itself the only row."""
    names = {normalise_name(name) for alternatives in wanted.required.values() for name in alternatives}
    has_wanted_key = any(normalise_name(key) in names for key in document)
    if wanted.takes_structure and is_conversation(document.get(LOGGED_MESSAGES)):
        return [document]
    values = list(document.values())

    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):  # pandas' "split".
        columns = [str(column) for column in document["columns"]]
        return [dict(zip(columns, row, strict=False)) if isinstance(row, list) else row for row in document["data"]]

    lists_of_records = [value for value in values if _is_list_of_records(value)]
    if len(lists_of_records) == 1 and not has_wanted_key:  # pandas' "table", or {"examples": [...]}.
        return list(lists_of_records[0])
    if len(lists_of_records) > 1 and not has_wanted_key:
        raise UserError(f"{path} holds several lists of records: save each split as a file of its own, in one folder.")

    wanted_values = [value for key, value in document.items() if normalise_name(key) in names]
    may_be_one_input = wanted.takes_structure and len(wanted_values) == 1
    if wanted_values and all(isinstance(value, list) for value in wanted_values) and not may_be_one_input:
        # Other keys, such as a name or a version, describe the whole table.
        document = {key: value for key, value in document.items() if isinstance(value, list)}
        values = list(document.values())

    if values and all(isinstance(value, list) for value in values):  # A list for each column.
        if len({len(value) for value in values}) > 1:
            lengths = ", ".join(f"{name!r} has {len(value)}" for name, value in document.items())
            raise UserError(f"The columns of {path} differ in length ({lengths}): make them equally long.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]

    if values and all(isinstance(value, dict) for value in values):
        inner_keys = list(dict.fromkeys(key for value in values for key in value))
        if not has_wanted_key and any(normalise_name(key) in names for key in inner_keys):  # pandas' "index".
            return values
        return [{name: column.get(row) for name, column in document.items()} for row in inner_keys]  # Its default.
    return [document]


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)
