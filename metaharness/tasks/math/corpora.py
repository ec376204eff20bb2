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
from metaharness.data.tables import Columns, read_table
from metaharness.errors import UserError
from metaharness.retrieval.build import Batch, Recipe, Source
from metaharness.retrieval.store import Entry
from metaharness.tasks.math import multi_step, one_step, published
from metaharness.tasks.math.published import Row

_BATCH = 2000
_GENERATED = {"multi_step": multi_step, "starter": one_step}  # Stored runs know the one-step set as "starter".
_COLUMNS = Columns(
    {"problem": ("problem", "question", "input"), "solution": ("solution",)},
    {name: (name,) for name in ("answer", "source", "topic", "difficulty")},
    "corpus",
)
_COMPETITIONS = {"olympiads", "olympiads_ref", "amc_aime", "aops_forum", "cn_contest", "inequalities", "number_theory"}
_BENCHMARKS = re.compile(r"(?i)(?<![a-z])(?:aime|amc|hmmt|imo|usamo|putnam|olympiad_?bench|omni|math_training)")


@validate_call
def recipe(sources: dict[str, Any], cut: PositiveInt | None = None, **_: Any) -> Recipe:
    """The other settings of a corpus are for its sources to refer to."""
    return Recipe({name: each for name, each in sources.items() if each}, cut)


def _counted(entries: Iterable[Entry | str], checkpoint: int | None) -> Iterator[Batch]:
    done = checkpoint or 0
    rest = islice(entries, done, None)
    while batch := list(islice(rest, _BATCH)):
        yield batch, (done := done + len(batch))


@dataclass(frozen=True)
class Listed:
    """One of the public files, or a set of generated problems."""

    name: str
    size = 0

    def __post_init__(self) -> None:
        if self.name not in (names := [*_GENERATED, *published.FILES]):
            raise UserError(f"There is no published file {self.name!r}: choose from {', '.join(names)}.")

    @property
    def identity(self) -> Any:
        return _GENERATED[self.name].VERSION if self.name in _GENERATED else published.FILES[self.name].sha256

    def batches(self, checkpoint: int | None) -> Iterator[Batch]:
        entries = _GENERATED[self.name].corpus() if self.name in _GENERATED else published.FILES[self.name].entries()
        yield from _counted(entries, checkpoint)


@dataclass(frozen=True)
class File:
    path: str
    encoding: str = "utf-8"
    problem: str | None = None
    solution: str | None = None
    size = 0

    @cached_property
    def identity(self) -> Any:
        if not Path(self.path).is_file():
            raise UserError(f"{self.path} is not a file: correct corpus.path.")
        with open(self.path, "rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest(), self.encoding, self.problem, self.solution]

    def batches(self, checkpoint: int | None) -> Iterator[Batch]:
        wanted = _COLUMNS.named(problem=self.problem, solution=self.solution)
        rows = read_table(Path(self.path), wanted, self.encoding).rows
        yield from _counted((self._entry(line, row) for line, row in rows), checkpoint)

    def _entry(self, line: int, row: Mapping[str, str]) -> Entry:
        told = row.get("difficulty", "")
        if (difficulty := _number(told.replace(",", "."))) is None and told:
            raise UserError(f"{self.path}, line {line}: the difficulty {told!r} is not a number. Mend or empty it.")
        texts = (row.get(name, "") for name in ("answer", "source", "topic"))
        return Entry(row["problem"], row["solution"], next(texts), next(texts), next(texts), difficulty)


def beside_the_data(path: str, encoding: str) -> Source | None:
    file = sources.file_named(Path(path), "corpus") if Path(path).is_dir() else None
    return File(str(file), encoding) if file else None


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


def _after_thinking(text: str | None) -> str:
    return (text or "").rpartition("</think>")[2].strip()


def _merged(row: Row) -> Entry:
    texts = [str(row[name] or "") for name in ("problem", "solution", "answer", "dataset", "topic")]
    source = "NuminaMath-1.5" if "numina" in texts[3].lower() else texts[3]
    return Entry(texts[0], texts[1], texts[2], source, published.topic(texts[4]), _number(row["difficulty"]))


def _open_math_reasoning(row: Row) -> Entry | str:
    if _BENCHMARKS.search(row["problem_source"] or ""):
        return "from a benchmark's family"
    passes = _number(row["pass_rate_72b_tir"])
    difficulty = None if passes is None else round(10 - 9 * passes, 1)
    solution = _after_thinking(row["generated_solution"])
    return Entry(row["problem"] or "", solution, row["expected_answer"] or "", difficulty=difficulty)


def _deepmath(row: Row) -> Entry:
    subject, solution = published.topic(row["topic"] or ""), _after_thinking(row["r1_solution_1"])
    return Entry(row["question"] or "", solution, row["final_answer"] or "", "", subject, _number(row["difficulty"]))


def _numina(row: Row) -> Entry | str:
    if row["source"] not in _COMPETITIONS or row["synthetic"]:
        return "not from a competition"
    if (row["problem_is_valid"], row["solution_is_valid"]) != ("Yes", "Yes"):
        return "marked as not valid"
    return Entry(row["problem"] or "", row["solution"] or "", row["answer"] or "", "", row.get("problem_type") or "")


Layout = Literal["merged", "open_math_reasoning", "deepmath", "numina", "omni_math"]
_LAYOUTS: dict[Layout, Callable[[Row], Entry | str]] = {
    "merged": _merged,
    "open_math_reasoning": _open_math_reasoning,
    "deepmath": _deepmath,
    "numina": _numina,
    "omni_math": published.omni_math,
}


class Hub:
    @validate_call
    def __init__(self, id: str, split: str, layout: Layout, size: int = 0) -> None:
        self.identity, self.size = [id, split, layout], size
        self._id, self._split, self._entry = id, split, _LAYOUTS[layout]

    def batches(self, checkpoint: Any) -> Iterator[Batch]:
        with hub.stream(self._id, self._split) as rows:
            if checkpoint:
                rows.load_state_dict(checkpoint)
            rest = iter(rows)
            while batch := [self._entry(row) for row in islice(rest, _BATCH)]:
                yield batch, rows.state_dict()
