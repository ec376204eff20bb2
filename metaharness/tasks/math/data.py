"""Sets of problems to search and test on. These are the `_target_`s in `conf/data/math`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from metaharness.data import hub, sources
from metaharness.data.dataset import Dataset, Item
from metaharness.data.tables import Columns
from metaharness.grading.math_answers import final_answer
from metaharness.retrieval.store import Entry
from metaharness.retrieval.tokens import squashed
from metaharness.storage import digest
from metaharness.tasks.math.multi_step import problems as multi_step_problems
from metaharness.tasks.math.one_step import problems as one_step_problems
from metaharness.tasks.math.published import FILES

_SEARCH = 250
_ALL = 1 << 30
_HARD = 6  # On Omni-MATH's scale of 1 to 10.
_COLUMNS = Columns(
    {"input": ("input", "problem", "question", "text"), "target": ("target", "answer", "final_answer", "short_answer")},
    {"reference": ("solution", "reference")},
)
_GENERATED = "These problems are generated from model-written templates: a demonstration, not a benchmark."
_PROOFS_TOO = (
    r"Solve the problem step by step. If it has a final answer, put it in \boxed{}. "
    "If it asks for a proof, give one in full."
)


def _shuffled(entries: Iterable[Entry], seed: int) -> list[Entry]:
    """With each problem once."""
    distinct = {"".join(entry.problem.casefold().split()): entry for entry in entries}
    return [distinct[text] for text in sorted(distinct, key=lambda text: digest(seed, text))]


def _items(entries: Sequence[Entry]) -> list[Item]:
    return [Item(f"{at:04}", e.problem.strip(), e.answer, e.solution) for at, e in enumerate(entries, 1)]


def _dataset(search: Sequence[Entry], test: Sequence[Entry], note: str) -> Dataset:
    held_out = {squashed(entry.problem) for entry in test}
    search = [entry for entry in search if squashed(entry.problem) not in held_out]
    select = {"select": _items(search[_SEARCH : 2 * _SEARCH])} if len(search) >= 2 * _SEARCH else {}
    return Dataset("", {"search": _items(search[:_SEARCH]), **select, "test": _items(test)}, notes=[note])


def _by_topic(entries: Sequence[Entry], each: int) -> tuple[list[Entry], list[Entry]]:
    """The first few of each topic, and the rest."""
    topics = [[entry for entry in entries if entry.topic == name] for name in sorted({e.topic for e in entries})]
    return [*chain(*(group[:each] for group in topics))], [*chain(*(group[each:] for group in topics))]


def paper(seed: int, search_split: Sequence[str] | None, arxivmath: Sequence[str]) -> Dataset:
    if search_split:
        with hub.stream(*search_split) as rows:
            search = [Entry(row["problem"], row["solution"] or "", row["answer"] or "") for row in rows]
    else:
        hard = [entry for entry in FILES["omni_math"].entries() if (entry.difficulty or 0) >= _HARD]
        halves = (_shuffled(each, seed)[: _SEARCH // 2] for each in (FILES["olympiadbench"].entries(), hard))
        search = [*chain(*halves)]
    proofs = FILES["proofbench"].entries()
    test = [*proofs, *_by_topic(_shuffled(FILES["answerbench"].entries(), seed), 25)[0]]
    for id in arxivmath:
        with hub.stream(id, "train") as rows:
            test += [Entry(row["problem"], "", str(row["answer"])) for row in rows]
    note = "The paper's recipe for its sets, with our own draw of problems."
    dataset = _dataset(search[:_SEARCH], test, note + " ArXivMath is left out." * (not arxivmath))
    marked = [replace(item, judged=at < len(proofs)) for at, item in enumerate(dataset.items("test"))]
    return replace(dataset, splits={**dataset.splits, "test": marked}, instruction=_PROOFS_TOO)


def imo_answerbench(seed: int) -> Dataset:
    return _dataset(*_by_topic(_shuffled(FILES["answerbench"].entries(), seed), 40), "IMO-AnswerBench, split by topic.")


def aime(seed: int) -> Dataset:
    older = FILES["aime_to_2023"]
    recent = (older.entry(row) for row in older.rows() if int(row["year"]) >= 2019)
    test = [*FILES["aime_2024"].entries(), *FILES["aime_2025"].entries()]
    return _dataset(_shuffled(recent, seed), test, "Search on AIME 2019 to 2023, and test on 2024 and 2025.")


def math500(seed: int) -> Dataset:
    rest = _shuffled(FILES["math_test"].entries(), seed)
    return _dataset(rest, FILES["math500"].entries(), "Search on other problems of MATH, and test on MATH-500.")


def gsm8k(seed: int) -> Dataset:
    train = _shuffled(FILES["gsm8k_train"].entries(), seed)
    return _dataset(train, FILES["gsm8k_test"].entries(), "Search on GSM8K's training set, and test on its test set.")


def svamp(seed: int) -> Dataset:
    problems = _shuffled(FILES["svamp"].entries(), seed)
    return _dataset(problems[: 2 * _SEARCH], problems[2 * _SEARCH :], "SVAMP, split at random.")


def multi_step(seed: int) -> Dataset:
    problems = multi_step_problems(seed, rounds=12)
    quarter = len(problems) // 4
    splits = {"search": problems[:quarter], "select": problems[quarter : 2 * quarter], "test": problems[2 * quarter :]}
    return Dataset("", {name: _items(entries) for name, entries in splits.items()}, notes=[_GENERATED])


def one_step(seed: int) -> Dataset:
    problems = one_step_problems(seed)
    return _dataset(problems[: len(problems) // 3], problems[len(problems) // 3 :], _GENERATED)


def user_files(path: str, input: str | None, target: str | None, encoding: str, instruction: str, seed: int) -> Dataset:
    def read(file: Path) -> tuple[list[Item], str]:
        items, note = sources.read_items(file, _COLUMNS.named(input=input, target=target), str(encoding))
        return [replace(item, target=_answer_in(item.target)) for item in items], note

    dataset = sources.from_files(
        Path(path), read, seed, {"search": (0.4, _SEARCH), "select": (0.12, _SEARCH), "test": (1, _ALL)}
    )
    return replace(dataset, instruction=str(instruction or ""))


def _answer_in(target: str) -> str:
    """A column of answers often holds whole solutions, as GSM8K's does."""
    return final_answer(target) if "####" in target or r"\boxed" in target else target
