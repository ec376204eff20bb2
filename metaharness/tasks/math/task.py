"""The math task, which serves a corpus to harnesses and grades their solutions."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import asdict, replace
from pathlib import Path
from string import Template
from typing import Any

from metaharness import source
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import require_extra
from metaharness.grading import math_answers
from metaharness.grading.grade import Grade
from metaharness.grading.judge import Judge
from metaharness.grading.math_grader import MathGrader, can_compare
from metaharness.models.base import Model, Provider
from metaharness.reporter import Reporter
from metaharness.retrieval.build import Recipe, build
from metaharness.retrieval.corpus import Corpus, Overlap
from metaharness.retrieval.service import CorpusCalls
from metaharness.storage import json_line, write_atomically
from metaharness.tasks.base import Attempt, Episode, Resources, Service, Task
from metaharness.tasks.shipped import shipped

_HERE = Path(__file__).parent
_INSTRUCTION = r"Solve the problem step by step, and put the final answer in \boxed{}."
_RUBRIC = (
    "You grade a response to a mathematics problem. Where the problem asks for a proof, it is correct only if its "
    "argument is complete, or lacks only what the guidelines count as minor; it need not follow the reference. "
    "Otherwise it is correct if its final answer means the same as the reference answer."
)

# The name of a variant of the `retrieval` seed, such as `bm25_3` or `dense_2_chat`.
_RETRIEVAL_SEED = re.compile(r"(?P<retriever>random|bm25|dense)_(?P<shots>[1-9][0-9]?)(?P<chat>_chat)?")
_RETRIEVER_PHRASES = {"random": "at random", "bm25": "by BM25", "dense": "by embeddings"}


class Math(Task):
    """Grades a final answer by rule. What no rule can grade goes to the judge, or is left out if there is none."""

    reply_tokens = 6000  # This includes a model's reasoning.

    def __init__(self, corpus: Recipe, judge: Provider | None = None) -> None:
        self._recipe = corpus
        self._judge_model = judge

    @property
    def skill(self) -> str:
        def listing(column: str) -> str:
            common = self._corpus.count_by(column).most_common(15)
            return ", ".join(f"{name!r} ({count:,})" for name, count in common)

        facts = {"size": f"{len(self._corpus):,}", "sources": listing("source"), "topics": listing("topic")}
        return Template((_HERE / "skill.md").read_text("utf-8")).substitute(facts)

    @property
    def identity(self) -> dict[str, Any]:
        return {"corpus": self._recipe.key, "judge": self._judge_model.identity if self._judge_model else None}

    @property
    def models(self) -> Mapping[str, Model]:
        return {"task.judge": self._judge_model} if self._judge_model else {}

    def prepare(self, dataset: Dataset) -> Dataset:
        require_extra("math", "math_verify", "bm25s")
        splits = {}
        ungraded = {}
        for split, items in dataset.splits.items():
            kept = items if split == "train" else self._gradable(items, dataset.reader_version)
            if kept:
                splits[split] = kept
            if len(kept) < len(items):
                ungraded[split] = len(items) - len(kept)
        notes = list(dataset.notes)
        if ungraded:
            counts = " and ".join(f"{count} {split}" for split, count in ungraded.items())
            notes.append(f"Not graded: {counts} problems, which no rule can grade. task.judge=MODEL would.")
        instruction = dataset.instruction or _INSTRUCTION
        return replace(dataset, splits=splits, instruction=instruction, ungraded=ungraded, notes=notes)

    def _gradable(self, items: Sequence[Item], reader_version: int) -> list[Item]:
        """Mark the problems that only a judge can grade, and leave them out if there is no judge."""
        marked = [replace(item, judged=item.judged or not can_compare(item.target, reader_version)) for item in items]
        if self._judge_model:
            return marked
        return [item for item in marked if not item.judged]

    def seed(self, name: str) -> str:
        variant = _RETRIEVAL_SEED.fullmatch(name)
        if variant is None:
            return shipped(_HERE, name, "random_N", "bm25_N", "dense_N")
        retriever = variant["retriever"]
        shots = int(variant["shots"])
        hypothesis = f"Show {shots} solved problem(s) from the corpus, chosen {_RETRIEVER_PHRASES[retriever]}."
        values = {"RETRIEVER": retriever, "SHOTS": shots, "FORMAT": "chat" if variant["chat"] else "list"}
        return source.rewrite(self.seed("retrieval"), values, hypothesis)

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        if any(item.judged for item in dataset.items("test")):
            return None  # Proofs cannot be voted on.
        return math_answers.ballot

    async def masked_corpus(self, problems: Mapping[str, str], reporter: Reporter) -> tuple[Corpus, list[Overlap]]:
        """Build the corpus if need be, and mask its entries that resemble `problems`. Return it and those overlaps."""
        corpus = Corpus(await build(self._recipe, reporter), reporter)
        with reporter.step("decontaminating the corpus", total=0, unit=""):
            return corpus, await asyncio.to_thread(corpus.decontaminate, problems)

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        self._corpus, overlaps = await self.masked_corpus(resources.problems, resources.reporter)
        note = describe_corpus(self._corpus, overlaps)
        if overlaps:
            report = resources.private / "decontamination.json"
            write_atomically(report, json_line([asdict(overlap) for overlap in overlaps], indent=2))
            note += f" {report} lists them."
        resources.reporter.note(note)
        self._embeddings = resources.embeddings
        self._grader = MathGrader(resources.sandbox, resources.hidden)
        self._judge = Judge(resources.gateway.with_model(self._judge_model, "judge")) if self._judge_model else None
        async with AsyncExitStack() as stack:
            stack.enter_context(closing(self._corpus))
            self._thread = stack.enter_context(ThreadPoolExecutor(max_workers=1))
            stack.push_async_callback(self._grader.close)
            yield

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        calls = CorpusCalls(
            corpus=self._corpus,
            embeddings=self._embeddings,
            thread=self._thread,
            seed=attempt.seed,
            record=attempt.record,
            wait=attempt.wait,
        )
        return {"corpus.search": calls.search, "corpus.sample": calls.sample}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade(solution: str) -> Grade:
            if not (item.judged and self._judge):
                return await self._grader.grade_against_any(item.accepted_answers, solution)
            facts = {"Problem": item.input, "Reference answer": item.target, "Reference solution": item.reference}
            return await self._judge.grade(_RUBRIC, facts, response=solution, record=attempt.record)

        yield Episode(grade)

    async def regrade(self, dataset: Dataset, item: Item, answer: str) -> Grade | None:
        return None if item.judged else await self._grader.grade_against_any(item.accepted_answers, answer)


def describe_corpus(corpus: Corpus, overlaps: list[Overlap]) -> str:
    """Return a note for the user on the size of the corpus, and on what was masked in it."""
    size = f"Corpus: {len(corpus):,} solved problems."
    if not overlaps:
        return f"{size} None is like one under evaluation."
    counts = Counter(overlap.reason for overlap in overlaps)
    reasons = ", ".join(f"{count:,} by {reason}" for reason, count in counts.items())
    return f"{size} {len(overlaps):,} more are masked as too like a problem under evaluation ({reasons})."
