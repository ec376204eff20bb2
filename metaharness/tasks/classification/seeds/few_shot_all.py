"""Show every training example, in a random order, as far as the model's window allows."""

import random
from typing import Any

from metaharness.harness import Context, Example, as_text

MAX_TOKENS = 24_000  # The prompt's limit, however large the model's window is.
INPUT_TOKENS = 2000  # The room that the examples leave for the input.


class Harness:
    def __init__(self) -> None:
        self.memory: list[Example] = []
        self.shots: list[Example] = []

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.memory += [example.as_text() for example in examples if example.target is not None]
        random.shuffle(self.memory)
        # Every input gets the same examples, so a server can reuse its work on them.
        self.shots = ctx.fit(self.memory, lambda shots: prompt(shots, "", ctx), max_tokens=MAX_TOKENS - INPUT_TOKENS)

    def solve(self, input: Any, ctx: Context) -> Any:
        input = as_text(input, ctx.images)
        shots = ctx.fit(self.shots, lambda shots: prompt(shots, input, ctx), max_tokens=MAX_TOKENS)
        reply = ctx.llm(prompt(shots, input, ctx), images=ctx.images)
        return ctx.task.read_answer(reply.text)


def prompt(shots: list[Example], input: str, ctx: Context) -> str:
    labels = f"\nLabels: {', '.join(ctx.task.labels)}" if ctx.task.labels else ""
    examples = "".join(f"Input: {shot.input}\nAnswer: {shot.target}\n\n" for shot in shots)
    return f"{ctx.task.instruction}{labels}\n\n{examples}Input: {input}\nAnswer:"
