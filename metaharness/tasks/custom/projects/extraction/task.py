"""Find one invoice's supplier, amount and reason for dispute among several documents."""

import json
from pathlib import Path
from typing import Any

import metaharness

RUBRIC = "Give full marks if the response states the same reason as the reference, in any words, and half if in part."


def grade(answer: Any, example: metaharness.Example, ctx: metaharness.TaskContext) -> metaharness.Score:
    """Each of the three fields gives a third of the score."""
    if not isinstance(answer, dict):
        return metaharness.Score(0, "The answer is not a JSON object.", {"supplier": 0, "amount": 0, "reason": 0})
    target = example.target
    judged = ctx.judge(RUBRIC, answer.get("reason", ""), reference=target["reason"])
    credit = {
        "supplier": float(str(answer.get("supplier")).casefold() == target["supplier"].casefold()),
        "amount": float(answer.get("amount") == target["amount"]),
        "reason": judged.value,
    }
    wrong = [f"The {field} should be {target[field]}." for field in ("supplier", "amount") if not credit[field]]
    feedback = " ".join([*wrong, f"On the reason, {judged.feedback}"])
    return metaharness.Score(sum(credit.values()) / 3, feedback, metrics=credit)


lines = (Path(__file__).parent / "examples.jsonl").read_text("utf-8").splitlines()

task = metaharness.Task(
    [json.loads(line) for line in lines],
    grade,
    instruction="Answer the question from the documents, as a JSON object with the keys supplier, amount and reason.",
)
