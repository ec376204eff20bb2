"""Counts how often the math grader agrees with three public sets of graded answers, and prints every disagreement."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from metaharness.data.download import download
from metaharness.grading.math_grader import MathGrader, can_compare
from metaharness.sandbox.local import best_available


@dataclass(frozen=True)
class GradedAnswer:
    """One response to a problem, with the verdict that a public set gives it."""

    gold: str
    response: str
    labelled_correct: bool


def download_rows(address: str, sha256: str) -> list[Any]:
    """Return the rows of a public file, which is either a JSON array or JSON Lines."""
    text = download(address, sha256).read_text("utf-8")
    if text.startswith("["):
        return json.loads(text)
    return [json.loads(line) for line in text.strip().split("\n")]


def qwen() -> Iterator[GradedAnswer]:
    """Yield the answers that Qwen2.5-Math's grader labelled."""
    rows = download_rows(
        "QwenLM/Qwen2.5-Math/a45202bd16f1ec06f433442dc1152d0074773465/evaluation/data/eval_rm_maj_example/"
        "math_cot_100.jsonl",
        sha256="5b9128525733336c4b5bf5d3222f72b18655a305258dc09c301b546e9365ba5e",
    )
    for row in rows:
        for response, correct in zip(row["response"], row["score"], strict=True):
            yield GradedAnswer(gold=row["gt"], response=response, labelled_correct=correct)


def cumulative_reasoning() -> Iterator[GradedAnswer]:
    """Yield the answers that a GPT-4 judge labelled in Cumulative Reasoning."""
    rows = download_rows(
        "iiis-ai/cumulative-reasoning/26c939b54b72f9a083a7594347d665c660a3023c/MATH/results/"
        "results-math-complex-cot-gpt-4.jsonl",
        sha256="002732144b0c5cabf12173b0146ed2c1e3c22c4e774811bbf824559fc69ad842",
    )
    for row in rows:
        correct = row["correctness"] == "Correct"
        yield GradedAnswer(gold=row["ground_truth_answer"], response=row["final_solution"], labelled_correct=correct)


def olympiadbench() -> Iterator[GradedAnswer]:
    """Yield the scoring examples of OlympiadBench's authors. They are bare answers, so each is put in a box."""
    rows = download_rows(
        "OpenBMB/OlympiadBench/ba5b26a7e2849940b598a9159c1190daa2b9175f/eval/scoring_examples.json",
        sha256="62017a67466deee130757993900e7bcbfb5fd3eb57f6bc1002f5055153be7c39",
    )
    for row in rows:
        for example in row["Ans"]:
            response = rf"\boxed{{{example['answer']}}}"
            yield GradedAnswer(gold=row["GT"], response=response, labelled_correct=example["equal"])


async def report_agreement(name: str, answers: list[GradedAnswer], grader: MathGrader) -> None:
    """Grade those answers of one set that need no judge. Print each disagreement, and then the totals."""
    gradable = [answer for answer in answers if can_compare(answer.gold)]
    grades = await asyncio.gather(*(grader.grade(answer.gold, answer.response) for answer in gradable))
    agreements = 0
    for answer, grade in zip(gradable, grades, strict=True):
        if grade.score == answer.labelled_correct:
            agreements += 1
        else:
            print(f"  gold {answer.gold!r}, labelled {answer.labelled_correct}; {grade.feedback!r}")
    print(f"{name}: {agreements} of {len(gradable)}; {len(answers) - len(gradable)} need a judge")


async def main() -> None:
    grader = MathGrader(best_available(), hidden=[])
    try:
        for read_answers in (qwen, cumulative_reasoning, olympiadbench):
            await report_agreement(read_answers.__name__, list(read_answers()), grader)
    finally:
        await grader.close()


if __name__ == "__main__":
    asyncio.run(main())
