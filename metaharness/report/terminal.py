"""Prints lines and tables so that text from users and models cannot control the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_MAX_RICH_ROWS = 100  # Rich takes 2 ms to lay out each row, so a longer table is laid out here.
_PIPE_WIDTH = 400  # So that a pipe gets whole lines.
_CONTROL_CHARACTER = re.compile(
    r"""
    [\x00-\x08\x0b-\x1f\x7f-\x9f]     # Control codes, apart from the tab and the line feed.
    | [\u202a-\u202e\u2066-\u2069]    # Marks that change the direction of text.
    | [\ud800-\udfff]                 # Lone surrogates, which cannot be encoded.
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Heading:
    text: str
    align_right: bool = False


def left(*texts: str) -> list[Heading]:
    """Return the headings of columns of text."""
    return [Heading(text) for text in texts]


def right(*texts: str) -> list[Heading]:
    """Return the headings of columns of numbers."""
    return [Heading(text, align_right=True) for text in texts]


def escape_controls(text: object) -> str:
    """Return text in which control codes are spelled out, so that a terminal shows them and does not obey them."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0]).strip("'"), str(text))


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_lines(*lines: object) -> None:
    for line in lines:
        print(escape_controls(line))


def print_table(headings: Sequence[Heading], rows: Iterable[Sequence[object]]) -> None:
    safe_rows = [[escape_controls(cell) for cell in row] for row in rows]
    if len(safe_rows) > _MAX_RICH_ROWS:
        _print_long_table(headings, safe_rows)
        return
    columns = [
        Column(heading.text, justify="right" if heading.align_right else "left", overflow="fold")
        for heading in headings
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in safe_rows:
        table.add_row(*(Text(cell) for cell in row))
    console().print(table)


def _print_long_table(headings: Sequence[Heading], rows: Sequence[Sequence[str]]) -> None:
    rows = [[heading.text for heading in headings], *rows]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.rjust(width) if heading.align_right else cell.ljust(width)
            for cell, heading, width in zip(row, headings, widths, strict=True)
        ]
        print("  ".join(cells).rstrip())
