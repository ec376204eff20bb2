"""Tells a proposer what the search aims at."""

from metaharness.data.dataset import MUST_PASS
from metaharness.evaluation.evaluator import Evaluator
from metaharness.runs.records import LEAST_SAVINGS

_COSTS = {
    "context_tokens": "Fewer `context_tokens`: the prompt tokens of all the calls that are made to answer an example.",
    "tokens": "Fewer tokens: `context_tokens` and `completion_tokens` together, per example.",
    "calls": "Fewer model `calls` to answer an example.",
    "usd": "Fewer dollars: `usd` is what the calls of one example cost.",
    "seconds": "Fewer `seconds` for an example: the harness's own time, and that of each call that it waits for.",
}


def describe_score_and_cost(evaluator: Evaluator) -> str:
    of_each_dataset = f"`{evaluator.metric.name}`" if evaluator.metric else "mean"
    axis = evaluator.objective.cost
    return (
        f"1. A higher `score`, from 0 to 1: the mean over the data sets of each one's {of_each_dataset}.\n"
        f"2. {_COSTS[axis]}\n\n"
        f"A saving of under {LEAST_SAVINGS[axis].share:.0%} counts as none, so do not spend a turn on one."
    )


def describe_wishes(evaluator: Evaluator) -> str:
    """Return a section on the goal and the winner's limits, or an empty string if the user has set none."""
    objective = evaluator.objective
    conditions = []
    if evaluator.examples(MUST_PASS):
        conditions.append(
            f"- get every case in `experience/{MUST_PASS}.jsonl` right. They count in no score. `must_pass_failed` in "
            f"a result lists the misses, and a candidate's `{MUST_PASS}/` has their traces, if this run shows traces;"
        )
    if objective.max_context is not None:
        conditions.append(f"- use at most {objective.max_context:g} `context_tokens`;")
    if objective.max_usd is not None:
        conditions.append(f"- cost at most {objective.max_usd:g} `usd` for an example;")
    if objective.max_seconds is not None:
        conditions.append(f"- have a `seconds_p95` of at most {objective.max_seconds:g}, for an example;")

    paragraphs = []
    if evaluator.goal:
        paragraphs.append(f"The goal, in the user's words:\n\n{evaluator.goal}")
    if conditions:
        listed = "\n".join(conditions).removesuffix(";")
        paragraphs.append(f"Whatever its score, a candidate can win only if it manages to:\n\n{listed}.")
    return "\n\n".join(["## What the user asks for", *paragraphs, ""]) if paragraphs else ""
