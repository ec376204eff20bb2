"""Sets of problems to search and test on. These are the `_target_`s in `conf/data/math`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from metaharness.data import hub, sources
from metaharness.data.dataset import Dataset, Item
from metaharness.data.rows import Reading
from metaharness.data.splits import Share
from metaharness.data.tables import Columns
from metaharness.grading.math_answers import final_answer
from metaharness.retrieval.store import Entry
from metaharness.retrieval.tokens import squashed
from metaharness.storage import digest
from metaharness.tasks.math.multi_step import problems as multi_step_problems
from metaharness.tasks.math.one_step import problems as one_step_problems
from metaharness.tasks.math.published import FILES

_SEARCH_SIZE = 250  # A selection split has this size too.
_MIN_HARD_DIFFICULTY = 6  # On Omni-MATH's scale of 1 to 10.
_NO_LIMIT = 1 << 30

# How a user's single file is split. The test split gets all that is left, so there is no training split.
_SHARES = {
    "search": Share(fraction=0.4, limit=_SEARCH_SIZE),
    "select": Share(fraction=0.12, limit=_SEARCH_SIZE),
    "test": Share(fraction=1, limit=_NO_LIMIT),
}
_COLUMNS = Columns(
    required={
        "input": ("input", "problem", "question", "text"),
        "target": ("target", "answer", "final_answer", "short_answer"),
    },
    optional={"reference": ("solution", "reference")},
)
_GENERATED_NOTE = "These problems are generated from model-written templates: a demonstration, not a benchmark."
_INSTRUCTION_WITH_PROOFS = (
    r"Solve the problem step by step. If it has a final answer, put it in \boxed{}. "
    "If it asks for a proof, give one in full."
)


def paper(seed: int, search_split: Sequence[str] | None, arxivmath: Sequence[str]) -> Dataset:
    """Follow the paper's recipe: search on olympiad problems, and test on IMO-Bench and ArXivMath.

    `search_split` is the id and split of a data set on the hub, which then gives the search problems. `arxivmath` has
    the ids of the ArXivMath sets to test on.
    """
    if search_split:
        with hub.stream(*search_split) as rows:
            search = [Entry(row["problem"], row["solution"] or "", row["answer"] or "") for row in rows]
    else:
        hard = [entry for entry in FILES["omni_math"].entries() if (entry.difficulty or 0) >= _MIN_HARD_DIFFICULTY]
        half = _SEARCH_SIZE // 2
        search = _shuffled(FILES["olympiadbench"].entries(), seed)[:half] + _shuffled(hard, seed)[:half]

    proofs = FILES["proofbench"].entries()
    short_answers, _ = _take_per_topic(_shuffled(FILES["answerbench"].entries(), seed), count=25)
    test = proofs + short_answers
    for id in arxivmath:
        with hub.stream(id, "train") as rows:
            test += [Entry(row["problem"], solution="", answer=str(row["answer"])) for row in rows]

    note = "The paper's recipe for its sets, with our own draw of problems."
    if not arxivmath:
        note += " ArXivMath is left out."
    dataset = _dataset(search[:_SEARCH_SIZE], test, note)
    # The proofs come first, and only a judge can grade them.
    test_items = [replace(item, judged=position < len(proofs)) for position, item in enumerate(dataset.items("test"))]
    return replace(dataset, splits={**dataset.splits, "test": test_items}, instruction=_INSTRUCTION_WITH_PROOFS)


def imo_answerbench(seed: int) -> Dataset:
    problems = _shuffled(FILES["answerbench"].entries(), seed)
    search, test = _take_per_topic(problems, count=40)
    return _dataset(search, test, note="IMO-AnswerBench, split by topic.")


def aime(seed: int) -> Dataset:
    archive = FILES["aime_to_2023"]
    since_2019 = [archive.to_entry(row) for row in archive.rows() if int(row["year"]) >= 2019]
    test = FILES["aime_2024"].entries() + FILES["aime_2025"].entries()
    return _dataset(_shuffled(since_2019, seed), test, note="Search on AIME 2019 to 2023, and test on 2024 and 2025.")


def math500(seed: int) -> Dataset:
    search = _shuffled(FILES["math_test"].entries(), seed)
    test = FILES["math500"].entries()
    return _dataset(search, test, note="Search on other problems of MATH, and test on MATH-500.")


def gsm8k(seed: int) -> Dataset:
    search = _shuffled(FILES["gsm8k_train"].entries(), seed)
    test = FILES["gsm8k_test"].entries()
    return _dataset(search, test, note="Search on GSM8K's training set, and test on its test set.")


def svamp(seed: int) -> Dataset:
    problems = _shuffled(FILES["svamp"].entries(), seed)
    test_start = 2 * _SEARCH_SIZE
    return _dataset(search=problems[:test_start], test=problems[test_start:], note="SVAMP, split at random.")


def multi_step(seed: int) -> Dataset:
    problems = multi_step_problems(seed, rounds=12)
    quarter = len(problems) // 4
    splits = {
        "search": _to_items(problems[:quarter]),
        "select": _to_items(problems[quarter : 2 * quarter]),
        "test": _to_items(problems[2 * quarter :]),
    }
    return Dataset(name="", splits=splits, notes=[_GENERATED_NOTE])


def one_step(seed: int) -> Dataset:
    problems = one_step_problems(seed)
    third = len(problems) // 3
    return _dataset(search=problems[:third], test=problems[third:], note=_GENERATED_NOTE)


def user_files(
    path: str,
    input: str | None,
    target: str | None,
    encoding: str,
    instruction: str,
    seed: int,
    reader_version: int = 1,
) -> Dataset:
    """Read problems from the user's file, or from their folder of splits."""
    wanted = replace(_COLUMNS, reader_version=reader_version).with_chosen_names(input=input, target=target)

    def read(file: Path) -> tuple[list[Item], str]:
        items, note = sources.read_items(
            file, wanted, str(encoding), reading=Reading("math", reader_version=reader_version)
        )
        return [replace(item, target=_answer_in(item.target)) for item in items], note

    dataset = sources.from_files(Path(path), read, seed=seed, shares=_SHARES)
    return replace(dataset, instruction=str(instruction or ""))


def _answer_in(target: str) -> str:
    """Return a target's final answer. A column of answers often holds whole solutions, as GSM8K's does."""
    is_whole_solution = "####" in target or r"\boxed" in target
    return final_answer(target) if is_whole_solution else target


def _dataset(search: Sequence[Entry], test: Sequence[Entry], note: str) -> Dataset:
    """Make a data set whose search split has no test problem. If `search` is long enough, it fills `select` too."""
    test_problems = {squashed(entry.problem) for entry in test}
    search = [entry for entry in search if squashed(entry.problem) not in test_problems]
    splits = {"search": _to_items(search[:_SEARCH_SIZE])}
    if len(search) >= 2 * _SEARCH_SIZE:
        splits["select"] = _to_items(search[_SEARCH_SIZE : 2 * _SEARCH_SIZE])
    splits["test"] = _to_items(test)
    return Dataset(name="", splits=splits, notes=[note])


def _to_items(entries: Sequence[Entry]) -> list[Item]:
    return [
        Item(id=f"{number:04}", input=entry.problem.strip(), target=entry.answer, reference=entry.solution)
        for number, entry in enumerate(entries, 1)
    ]


def _shuffled(entries: Iterable[Entry], seed: int) -> list[Entry]:
    """Return one entry for each distinct problem, in an order that the seed decides."""
    by_problem = {"".join(entry.problem.casefold().split()): entry for entry in entries}
    order = sorted(by_problem, key=lambda problem: digest(seed, problem))
    return [by_problem[problem] for problem in order]


def _take_per_topic(entries: Sequence[Entry], count: int) -> tuple[list[Entry], list[Entry]]:
    """Return the first `count` entries of each topic, and the rest."""
    taken = []
    rest = []
    for topic in sorted({entry.topic for entry in entries}):
        members = [entry for entry in entries if entry.topic == topic]
        taken += members[:count]
        rest += members[count:]
    return taken, rest
