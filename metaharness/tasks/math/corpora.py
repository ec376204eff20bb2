"""Where a corpus's problems come from. These are the `_target_`s in `conf/corpus`."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt, validate_call

from metaharness.data import hub, sources
from metaharness.data.formats import read_table
from metaharness.data.tables import Columns
from metaharness.errors import UserError
from metaharness.retrieval.build import Batch, Recipe, Source
from metaharness.retrieval.store import Entry
from metaharness.tasks.math import multi_step, one_step, published
from metaharness.tasks.math.published import Row

_BATCH_SIZE = 2000
_GENERATORS = {"multi_step": multi_step, "starter": one_step}  # Stored runs know the one-step set as "starter".
_COLUMNS = Columns(
    required={"problem": ("problem", "question", "input"), "solution": ("solution",)},
    optional={name: (name,) for name in ("answer", "source", "topic", "difficulty")},
    group="corpus",
)
_COMPETITIONS = {"olympiads", "olympiads_ref", "amc_aime", "aops_forum", "cn_contest", "inequalities", "number_theory"}
_BENCHMARKS = re.compile(r"(?i)(?<![a-z])(?:aime|amc|hmmt|imo|usamo|putnam|olympiad_?bench|omni|math_training)")


@validate_call
def recipe(sources: dict[str, Any], cut: PositiveInt | None = None, **_: Any) -> Recipe:
    """Return the recipe for a corpus, without the sources that are null.

    A corpus's other settings are ignored here. They exist for its sources to refer to.
    """
    return Recipe(sources={name: source for name, source in sources.items() if source}, cut=cut)


def _batches_by_count(entries: Iterable[Entry | str], checkpoint: int | None) -> Iterator[Batch]:
    """Yield batches of the entries that follow the checkpoint, which is the number of entries already read."""
    count = checkpoint or 0
    remaining = islice(entries, count, None)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        count += len(batch)
        yield batch, count


@dataclass(frozen=True)
class Listed:
    """A source that is known by name: one of the public files, or a set of generated problems."""

    name: str
    size = 0  # Not known in advance.

    def __post_init__(self) -> None:
        names = [*_GENERATORS, *published.FILES]
        if self.name not in names:
            raise UserError(f"There is no published file {self.name!r}: choose from {', '.join(names)}.")

    @property
    def identity(self) -> Any:
        if self.name in _GENERATORS:
            return _GENERATORS[self.name].VERSION
        return published.FILES[self.name].sha256

    def batches(self, checkpoint: int | None) -> Iterator[Batch]:
        entries = _GENERATORS[self.name].corpus() if self.name in _GENERATORS else published.FILES[self.name].entries()
        yield from _batches_by_count(entries, checkpoint)


@dataclass(frozen=True)
class File:
    """A user's file of solved problems. `problem` and `solution` name its columns, if their names are unusual."""

    path: str
    encoding: str = "utf-8"
    problem: str | None = None
    solution: str | None = None
    size = 0  # Not known in advance.

    @cached_property
    def identity(self) -> Any:
        if not Path(self.path).is_file():
            raise UserError(f"{self.path} is not a file: correct corpus.path.")
        with open(self.path, "rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest(), self.encoding, self.problem, self.solution]

    def batches(self, checkpoint: int | None) -> Iterator[Batch]:
        wanted = _COLUMNS.with_chosen_names(problem=self.problem, solution=self.solution)
        rows = read_table(Path(self.path), wanted, self.encoding).rows
        yield from _batches_by_count((self._to_entry(line, row) for line, row in rows), checkpoint)

    def _to_entry(self, line: int, row: Mapping[str, str]) -> Entry:
        difficulty_text = row.get("difficulty", "")
        difficulty = _finite_number(difficulty_text.replace(",", "."))
        if difficulty_text and difficulty is None:
            raise UserError(
                f"{self.path}, line {line}: the difficulty {difficulty_text!r} is not a number. Mend or empty it."
            )
        return Entry(
            problem=row["problem"],
            solution=row["solution"],
            answer=row.get("answer", ""),
            source=row.get("source", ""),
            topic=row.get("topic", ""),
            difficulty=difficulty,
        )


def beside_the_data(path: str, encoding: str) -> Source | None:
    """Return the file named `corpus` in the user's data folder, or None if there is no such file."""
    if not Path(path).is_dir():
        return None
    file = sources.file_named(Path(path), "corpus")
    return File(str(file), encoding) if file else None


def _finite_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _after_thinking(text: str | None) -> str:
    return (text or "").rpartition("</think>")[2].strip()


def _from_merged(row: Row) -> Entry:
    text = {column: str(row[column] or "") for column in ("problem", "solution", "answer", "dataset", "topic")}
    return Entry(
        problem=text["problem"],
        solution=text["solution"],
        answer=text["answer"],
        source="NuminaMath-1.5" if "numina" in text["dataset"].lower() else text["dataset"],
        topic=published.topic(text["topic"]),
        difficulty=_finite_number(row["difficulty"]),
    )


def _from_open_math_reasoning(row: Row) -> Entry | str:
    if _BENCHMARKS.search(row["problem_source"] or ""):
        return "from a benchmark's family"
    pass_rate = _finite_number(row["pass_rate_72b_tir"])
    return Entry(
        problem=row["problem"] or "",
        solution=_after_thinking(row["generated_solution"]),
        answer=row["expected_answer"] or "",
        difficulty=None if pass_rate is None else round(10 - 9 * pass_rate, 1),  # On a scale of 1 to 10.
    )


def _from_deepmath(row: Row) -> Entry:
    return Entry(
        problem=row["question"] or "",
        solution=_after_thinking(row["r1_solution_1"]),
        answer=row["final_answer"] or "",
        topic=published.topic(row["topic"] or ""),
        difficulty=_finite_number(row["difficulty"]),
    )


def _from_numina(row: Row) -> Entry | str:
    if row["source"] not in _COMPETITIONS or row["synthetic"]:
        return "not from a competition"
    if row["problem_is_valid"] != "Yes" or row["solution_is_valid"] != "Yes":
        return "marked as not valid"
    return Entry(
        problem=row["problem"] or "",
        solution=row["solution"] or "",
        answer=row["answer"] or "",
        topic=row.get("problem_type") or "",
    )


Layout = Literal["merged", "open_math_reasoning", "deepmath", "numina", "omni_math"]

# Each function turns a row into an entry, or returns the reason why that row is left out.
_LAYOUTS: dict[Layout, Callable[[Row], Entry | str]] = {
    "merged": _from_merged,
    "open_math_reasoning": _from_open_math_reasoning,
    "deepmath": _from_deepmath,
    "numina": _from_numina,
    "omni_math": published.from_omni_math,
}


class Hub:
    """A data set on the Hugging Face hub, whose columns are in one of the known layouts."""

    @validate_call
    def __init__(self, id: str, split: str, layout: Layout, size: int = 0) -> None:
        self.identity = [id, split, layout]
        self.size = size
        self._id = id
        self._split = split
        self._to_entry = _LAYOUTS[layout]

    def batches(self, checkpoint: Any) -> Iterator[Batch]:
        with hub.stream(self._id, self._split) as rows:
            if checkpoint:
                rows.load_state_dict(checkpoint)
            remaining = iter(rows)
            while batch := [self._to_entry(row) for row in islice(remaining, _BATCH_SIZE)]:
                yield batch, rows.state_dict()
