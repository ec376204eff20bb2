"""Finds the rows of a delimited file that a missing quote has shifted or swallowed, though they still parse."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from metaharness.errors import UserError

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_NUMBER_WITH_THOUSANDS = re.compile(r"-?[$€£]?[1-9]\d{0,2},\d{3}(\.\d+)?")
_RARE_SHARE = 0.1  # A way of writing that fewer rows than this have is not the file's own.


class ParsedRow(NamedTuple):
    line: int
    cells: list[str]
    text: str  # As it stands in the file, where it may take several lines.


def check_rows(path: Path, rows: Sequence[ParsedRow], delimiter: str, width: int, target_position: int | None) -> None:
    """Raise a `UserError` that names the line, if a row was probably not meant as it was read."""
    if not rows or width == 1:
        return
    [(usual_length, _)] = Counter(len(row.cells) for row in rows).most_common(1)
    targets = Counter(_cell(row, target_position).casefold() for row in rows if target_position is not None)
    known_targets = {target for target, count in targets.items() if count > 1 and target}
    targets_repeat = sum(targets[target] for target in known_targets) > 0.8 * len(rows)
    last_cell_may_be_empty = any(not _cell(row, width - 1) for row in rows)
    prose_like = {row.line for row in rows if f"{delimiter} " in _QUOTED_CELL.sub("", row.text)}
    prose_is_rare = _is_rare(len(prose_like), rows)
    multi_line_is_rare = _is_rare(sum("\n" in row.text.strip() for row in rows), rows)
    next_position = (target_position or 0) + 1
    next_cells = [_cell(row, next_position).casefold() for row in rows]
    targets_rarely_come_next = _is_rare(sum(cell in known_targets for cell in next_cells), rows)
    numbers_rarely_come_next = _is_rare(sum(cell[:1].isdigit() for cell in next_cells), rows)

    for row, next_cell in zip(rows, next_cells, strict=True):
        has_stray_delimiter = row.line in prose_like and prose_is_rare
        has_unknown_target = targets_repeat and _cell(row, target_position).casefold() not in known_targets
        target_is_in_next_cell = has_unknown_target and next_cell in known_targets and targets_rarely_come_next
        target_and_next_cell = f"{_cell(row, target_position)}{delimiter}{next_cell}"
        target_is_split = numbers_rarely_come_next and _NUMBER_WITH_THOUSANDS.fullmatch(target_and_next_cell)
        is_too_long = len(row.cells) > max(width, usual_length) and bool(_cell(row, width - 1))
        is_shifted = (
            (is_too_long and (last_cell_may_be_empty or has_stray_delimiter))
            or (has_stray_delimiter and (has_unknown_target or len(row.cells) > usual_length))
            or target_is_in_next_cell
            or target_is_split
        )
        if is_shifted:
            raise UserError(
                f"{path}, line {row.line} seems to be split in the wrong place: quote text that holds {delimiter!r}."
            )
        if _swallows_rows(row, delimiter, width, known_targets, multi_line_is_rare and not targets_repeat):
            raise UserError(
                f'{path}, line {row.line} has a " that is not closed until a later row: close it, or double it.'
            )


def _is_rare(count: int, rows: Sequence[ParsedRow]) -> bool:
    return count <= max(1, _RARE_SHARE * len(rows))


def _swallows_rows(row: ParsedRow, delimiter: str, width: int, known_targets: set[str], by_shape_alone: bool) -> bool:
    """Return whether the first line of a row that takes several would be a whole row without its quote."""
    lines = [line for line in row.text.splitlines() if line.strip()]
    if len(lines) < 2:
        return False
    first_cells = [cell.strip(' "').casefold() for cell in lines[0].split(delimiter)]
    if len(first_cells) < width:
        return False
    if known_targets.intersection(first_cells[1:]) - {cell.casefold() for cell in row.cells[:-1]}:
        return f"{delimiter} " not in lines[0] or first_cells[-1] in known_targets
    return by_shape_alone and all(len(re.findall(rf"{re.escape(delimiter)}\S", line)) >= width - 1 for line in lines)


def _cell(row: ParsedRow, position: int | None) -> str:
    return row.cells[position] if position is not None and position < len(row.cells) else ""
