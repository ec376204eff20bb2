"""Turns the rows of a user's table into examples: as text, or as the JSON values that the user asks for."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from metaharness.data import splits
from metaharness.data.dataset import Item
from metaharness.data.tables import (
    EXTRA_COLUMN_PREFIX,
    LOGGED_MESSAGES,
    JsonCell,
    Table,
    cell_text,
    with_numbers_parsed,
)
from metaharness.errors import UserError
from metaharness.harness.values import is_conversation

MAX_ROWS = 1_000_000
MAX_ROW_CHARACTERS = 1_000_000
_UNUSED_COLUMNS_NAMED = 8
_LIST_OF_NUMBERS = re.compile(r"\[-?[\d.]+(, -?[\d.]+)*\]")

# What a target that is a list stands for.
Lists = Literal["accepted answers", "one value", "unclear"]
_LISTS_BY_GRADER: dict[str, Lists] = {
    "": "unclear",
    **dict.fromkeys(("label", "exact", "numeric", "math"), "accepted answers"),
}


@dataclass(frozen=True)
class Reading:
    """How cells become inputs and targets."""

    grader: str | None = None  # As `data.grader` names it. It decides what a list of targets means.
    structured: bool = False  # Whether a cell that holds JSON gives that value, and not its text.
    reader_version: int = 1

    @property
    def lists(self) -> Lists:
        if self.grader is None or (self.structured and not self.grader):
            return "one value"
        return _LISTS_BY_GRADER.get(self.grader, "one value")


def to_items(name: str, table: Table, reading: Reading) -> tuple[list[Item], str]:
    """Return an example for each complete row, and a note on the columns used and the rows left out."""
    items: list[Item] = []
    skipped_lines: list[int] = []
    for line, row in table.rows:
        if len(items) + len(skipped_lines) == MAX_ROWS:
            raise UserError(f"{name} is over the limit of {MAX_ROWS:,} rows: use a part of it.")
        if sum(len(row[setting]) for setting in table.columns) > MAX_ROW_CHARACTERS:
            raise UserError(f"{name}, line {line} is over the limit of {MAX_ROW_CHARACTERS:,} characters: shorten it.")
        item = _to_item(f"{len(items) + 1:04}", row, reading, where=f"{name}, line {line}")
        if item:
            items.append(item)
        else:
            skipped_lines.append(line)

    note = f"{name}: {len(items)} rows, {_describe_columns(table.columns)}."
    if skipped_lines:
        note += f" Left out {len(skipped_lines)} with an empty input or target, the first on line {skipped_lines[0]}."
    return items, note + _describe_unused_columns(table)


def input_of(row: Mapping[str, Any], *, structured: bool) -> Any:
    """Return a row's input, or None if it is empty."""
    if LOGGED_MESSAGES in row:
        conversation = _conversation_in(row)
        ends_with_a_reply = bool(conversation) and conversation[-1]["role"] == "assistant"
        return (conversation[:-1] if ends_with_a_reply else conversation) or None
    return _value_of(row, "input", structured=structured)


def other_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return every cell of a row that was read with `Columns.others`, by the name of its column."""
    prefix = EXTRA_COLUMN_PREFIX
    return {key.removeprefix(prefix): value for key, value in row.items() if key.startswith(prefix)}


def _to_item(item_id: str, row: Mapping[str, Any], reading: Reading, where: str) -> Item | None:
    if LOGGED_MESSAGES in row:
        return _from_logged_messages(item_id, row, where)
    input = input_of(row, structured=reading.structured)
    target = _value_of(row, "target", structured=reading.structured)
    also_accepted: list[str] = []
    is_text_or_answers = isinstance(target, str) or (isinstance(target, list) and reading.lists != "one value")
    if is_text_or_answers and reading.reader_version > 1:
        target, *also_accepted = _accepted_answers(row["target"], reading, where)

    reference = row.get("reference", "")
    has_target_column = any(key.partition(":")[0] == "target" for key in row)
    if has_target_column and target in (None, ""):
        if not reference:
            return None
        target = ""
    if input is None:
        return None
    notes = with_numbers_parsed(other_cells(row))
    return replace(
        Item.of(item_id, input, target), reference=reference, also_accepted=tuple(also_accepted), notes=notes
    )


def _value_of(row: Mapping[str, Any], setting: str, *, structured: bool) -> Any:
    """Return a setting's cell, or a dict of its cells if it names several columns. Return None if they are empty."""
    if setting in row:
        cell = row[setting]
        if not cell:
            return None
        return _json_in(cell) if structured else str(cell)
    cells = {key.removeprefix(f"{setting}:"): cell for key, cell in row.items() if key.startswith(f"{setting}:")}
    if not any(cells.values()):
        return None
    return {name: _json_in(cell) if structured or isinstance(cell, JsonCell) else cell for name, cell in cells.items()}


def _json_in(cell: str) -> Any:
    """Return the value that a cell had in a JSON file. In any other, an object or a list is parsed from its text."""
    if isinstance(cell, JsonCell):
        return cell.value
    if cell.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_constant=str)
    return cell


def _conversation_in(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    messages = _json_in(row[LOGGED_MESSAGES])
    return list(messages) if is_conversation(messages) else []


def _from_logged_messages(item_id: str, row: Mapping[str, Any], where: str) -> Item | None:
    """The last turn of the assistant is the target, and all that came before it is the input."""
    messages = _conversation_in(row)
    if row[LOGGED_MESSAGES] and not messages:
        raise UserError(
            f'{where} holds no conversation: write "messages" as a list of {{"role": ..., "content": ...}}.'
        )
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    if not replies or replies[-1] == 0:
        return None
    reply = messages[replies[-1]]
    content = reply.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content if isinstance(part, dict))
    target = cell_text(content)
    return Item.of(item_id, messages[: replies[-1]], target) if target else None


def _describe_columns(columns: Mapping[str, str]) -> str:
    if LOGGED_MESSAGES in columns:
        return "each a conversation whose last assistant turn is the target"
    by_setting: dict[str, list[str]] = {}
    for key, column in columns.items():
        by_setting.setdefault(key.partition(":")[0], []).append(repr(column))
    return ", ".join(f"{setting} {' and '.join(names)}" for setting, names in by_setting.items())


def _describe_unused_columns(table: Table) -> str:
    unused: Sequence[str] = [column for column in table.header if column and column not in table.columns.values()]
    if not unused:
        return ""
    names = [repr(column[:40]) for column in unused[:_UNUSED_COLUMNS_NAMED]]
    if len(unused) > len(names):
        names.append("...")
    text = f" Columns that are not used: {', '.join(names)}."
    if "input" in table.columns:
        text += f" To give the harness several, set data.input=[{table.columns['input']},{unused[0][:40]}]."
    return text


def _accepted_answers(target: str, reading: Reading, where: str) -> list[str]:
    """Return the answers that a cell accepts, without invisible characters. Usually there is one."""
    answers = [target]
    if reading.grader == "numeric" and _LIST_OF_NUMBERS.fullmatch(target):  # For other graders it may be an interval.
        answers = target.strip("[]").split(", ")
    elif reading.lists != "one value":
        answers = _elements_of(target) or answers
    answers = list(dict.fromkeys(splits.without_invisible(answer).strip() for answer in answers))
    if len(answers) > 1 and reading.lists == "unclear":
        raise UserError(
            f"{where} has a list as its target. If any one of them is right, set data.grader=label, or exact, numeric "
            "or math. If the answer must have them all, set data.grader=label_set."
        )
    return answers


def _elements_of(cell: str) -> list[str]:
    """Return the elements of a list, be it a real one or one of quoted strings as pandas writes it into a CSV file."""
    elements = cell.elements if isinstance(cell, JsonCell) else []
    if not elements and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with_commas = re.sub(r"""(?<=['"])\s+(?=['"])""", ",", cell)  # NumPy writes an array without them.
            elements = [str(element).strip() for element in ast.literal_eval(with_commas)]
    return [element for element in elements if element]
