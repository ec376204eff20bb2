"""The paper's few-shot baseline: the same 8 random examples before every input."""

import random
from typing import Any, Literal

from metaharness.harness import Context, Example, TextIndex, as_text

RETRIEVER: Literal["random", "tfidf", "bm25"] = "random"
SHOTS: Literal[1, 2, 4, 8, 16, 32] = 8
ORDER: Literal["best first", "best last"] = "best first"
FORMAT: Literal["list", "chat"] = "list"
LIST_LABELS: bool = True
DECODING: Literal["free", "any label", "shown labels"] = "free"
MAX_TOKENS = 24_000  # The prompt's limit, however large the model's window is.


class Harness:
    def __init__(self) -> None:
        self.memory: list[Example] = []

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.memory += [example.as_text() for example in examples if example.target is not None]
        random.shuffle(self.memory)
        if RETRIEVER != "random":
            self.index = TextIndex([example.input for example in self.memory], RETRIEVER)

    def solve(self, input: Any, ctx: Context) -> Any:
        input = as_text(input, ctx.images)
        labels = ctx.task.labels
        shots = ctx.fit(self.retrieve(input), lambda shots: prompt(shots, input, ctx), max_tokens=MAX_TOKENS)
        choices = None  # With choices, the model can reply only with one of them.
        if labels and DECODING == "any label":
            choices = labels
        elif labels and DECODING == "shown labels":
            choices = sorted({shot.target for shot in shots})
        reply = ctx.llm(prompt(shots, input, ctx), choices=choices, images=ctx.images)
        return ctx.task.read_answer(reply.text)

    def retrieve(self, input: str) -> list[Example]:
        """Return the examples to show, best first."""
        if RETRIEVER == "random" or not self.memory:
            return self.memory[:SHOTS]
        return [self.memory[position] for position in self.index.search(input, SHOTS)]


def prompt(shots: list[Example], input: str, ctx: Context) -> list[dict[str, str]]:
    instruction = ctx.task.instruction
    if ctx.task.labels and LIST_LABELS:
        instruction += f"\nLabels: {', '.join(ctx.task.labels)}"
    if ORDER == "best last":
        shots = shots[::-1]
    if FORMAT == "list":
        examples = "".join(f"Input: {shot.input}\nAnswer: {shot.target}\n\n" for shot in shots)
        return [{"role": "user", "content": f"{instruction}\n\n{examples}Input: {input}\nAnswer:"}]
    messages = [{"role": "system", "content": instruction}]
    for shot in shots:
        messages.append({"role": "user", "content": shot.input})
        messages.append({"role": "assistant", "content": shot.target})
    messages.append({"role": "user", "content": input})
    return messages
