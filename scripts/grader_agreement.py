"""How often the math grader agrees with three public sets of graded answers. It prints every disagreement."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

from metaharness.data.download import download
from metaharness.grading.math_grader import MathGrader, can_compare
from metaharness.sandbox.local import best_available

Graded = tuple[str, str, bool]  # The gold answer, a response, and their label.


def records(address: str, sha256: str) -> list[Any]:
    text = download(address, sha256).read_text("utf-8")
    return list(json.loads(text) if text.startswith("[") else map(json.loads, text.strip().split("\n")))


def qwen() -> Iterator[Graded]:
    for row in records(
        "QwenLM/Qwen2.5-Math/a45202bd16f1ec06f433442dc1152d0074773465/evaluation/data/eval_rm_maj_example/"
        "math_cot_100.jsonl",
        "5b9128525733336c4b5bf5d3222f72b18655a305258dc09c301b546e9365ba5e",
    ):
        yield from ((row["gt"], text, score) for text, score in zip(row["response"], row["score"], strict=True))


def cumulative_reasoning() -> Iterator[Graded]:
    for row in records(
        "iiis-ai/cumulative-reasoning/26c939b54b72f9a083a7594347d665c660a3023c/MATH/results/"
        "results-math-complex-cot-gpt-4.jsonl",
        "002732144b0c5cabf12173b0146ed2c1e3c22c4e774811bbf824559fc69ad842",
    ):
        yield row["ground_truth_answer"], row["final_solution"], row["correctness"] == "Correct"


def olympiadbench() -> Iterator[Graded]:
    for row in records(
        "OpenBMB/OlympiadBench/ba5b26a7e2849940b598a9159c1190daa2b9175f/eval/scoring_examples.json",
        "62017a67466deee130757993900e7bcbfb5fd3eb57f6bc1002f5055153be7c39",
    ):
        yield from ((row["GT"], rf"\boxed{{{each['answer']}}}", each["equal"]) for each in row["Ans"])


async def main() -> None:
    grader = MathGrader(best_available(), [])
    try:
        for graded in (qwen, cumulative_reasoning, olympiadbench):
            cases = list(graded())
            ruled = [case for case in cases if can_compare(case[0])]
            grades = await asyncio.gather(*(grader.grade(gold, response) for gold, response, _ in ruled))
            differ = [(case, grade) for case, grade in zip(ruled, grades, strict=True) if grade.score != case[2]]
            for (gold, _, label), grade in differ:
                print(f"  gold {gold!r}, labelled {label}; {grade.feedback!r}")
            print(
                f"{graded.__name__}: {len(ruled) - len(differ)} of {len(ruled)}; {len(cases) - len(ruled)} need a judge"
            )
    finally:
        await grader.close()


if __name__ == "__main__":
    asyncio.run(main())
