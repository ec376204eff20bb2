"""The math task."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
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


class Math(Task):
    reply_tokens = 6000  # With a model's reasoning.

    def __init__(self, corpus: Recipe, judge: Provider | None = None) -> None:
        self._recipe, self._judge_model = corpus, judge

    @property
    def skill(self) -> str:
        def listing(column: str) -> str:
            common = self._corpus.count_by(column).most_common(15)
            return ", ".join(f"{name!r} ({count:,})" for name, count in common)

        facts = {"size": f"{len(self._corpus):,}", "sources": listing("source"), "topics": listing("topic")}
        return Template((_HERE / "skill.md").read_text("utf-8")).substitute(facts)

    @property
    def identity(self) -> dict[str, Any]:
        return {"corpus": self._recipe.key, "judge": self._judge_model and self._judge_model.identity}

    @property
    def models(self) -> Mapping[str, Model]:
        return {"task.judge": self._judge_model} if self._judge_model else {}

    def prepare(self, dataset: Dataset) -> Dataset:
        require_extra("math", "math_verify", "bm25s")
        splits, ungraded = {"train": dataset.items("train")}, {}
        for split in dataset.splits.keys() - {"train"}:
            items = [replace(item, judged=item.judged or not can_compare(item.target)) for item in dataset.items(split)]
            splits[split] = [item for item in items if self._judge_model or not item.judged]
            ungraded[split] = len(items) - len(splits[split])
        splits = {split: splits[split] for split in dataset.splits if splits[split]}
        ungraded = {split: ungraded[split] for split in dataset.splits if ungraded.get(split)}
        notes = [*dataset.notes]
        if ungraded:
            counts = " and ".join(f"{count} {split}" for split, count in ungraded.items())
            notes.append(f"Not graded: {counts} problems, which no rule can grade. task.judge=MODEL would.")
        instruction = dataset.instruction or _INSTRUCTION
        return replace(dataset, splits=splits, instruction=instruction, ungraded=ungraded, notes=notes)

    def seed(self, name: str) -> str:
        if named := re.fullmatch(r"(random|bm25|dense)_([1-9][0-9]?)(_chat)?", name):
            which = {"random": "at random", "bm25": "by BM25", "dense": "by embeddings"}[named[1]]
            hypothesis = f"Show {named[2]} solved problem(s) from the corpus, chosen {which}."
            values = {"RETRIEVER": named[1], "SHOTS": int(named[2]), "FORMAT": "chat" if named[3] else "list"}
            return source.rewrite(self.seed("retrieval"), values, hypothesis)
        return shipped(_HERE, name, "random_N", "bm25_N", "dense_N")

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        return None if any(item.judged for item in dataset.items("test")) else math_answers.ballot

    async def masked_corpus(self, problems: Mapping[str, str], reporter: Reporter) -> tuple[Corpus, list[Overlap]]:
        """The corpus, built if need be, without `problems` and their like."""
        corpus = Corpus(await build(self._recipe, reporter), reporter)
        with reporter.step("decontaminating the corpus", 0, ""):
            return corpus, await asyncio.to_thread(corpus.decontaminate, problems)

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        self._corpus, overlaps = await self.masked_corpus(resources.problems, resources.reporter)
        report = resources.private / "decontamination.json"
        if overlaps:
            write_atomically(report, json_line([asdict(each) for each in overlaps], indent=2))
        resources.reporter.note(describe(self._corpus, overlaps) + f" {report} lists them." * bool(overlaps))
        self._embeddings, self._grader = resources.embeddings, MathGrader(resources.sandbox, resources.hidden)
        self._judge = self._judge_model and Judge(resources.gateway.with_model(self._judge_model, "judge"))
        async with AsyncExitStack() as stack:
            stack.enter_context(closing(self._corpus))
            self._thread = stack.enter_context(ThreadPoolExecutor(1))
            stack.push_async_callback(self._grader.close)
            yield

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        calls = CorpusCalls(
            self._corpus, self._embeddings, self._thread, attempt.seed, attempt.record, wait=attempt.wait
        )
        return {"corpus.search": calls.search, "corpus.sample": calls.sample}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade(solution: str) -> Grade:
            if not (item.judged and self._judge):
                return await self._grader.grade(item.target, solution)
            facts = {"Problem": item.input, "Reference answer": item.target, "Reference solution": item.reference}
            return await self._judge.grade(_RUBRIC, facts, solution, attempt.record)

        yield Episode(grade)


def describe(corpus: Corpus, overlaps: list[Overlap]) -> str:
    reasons = ", ".join(f"{count:,} by {reason}" for reason, count in Counter(o.reason for o in overlaps).items())
    masked = f"{len(overlaps):,} more are masked as too like a problem under evaluation ({reasons})."
    return f"Corpus: {len(corpus):,} solved problems. {masked if overlaps else 'None is like one under evaluation.'}"
