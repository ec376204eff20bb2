"""A control that calls no model: answer with the target of the most similar training example."""

from typing import Any

from metaharness.harness import Context, Example, TextIndex


class Harness:
    def __init__(self) -> None:
        self.memory: list[Example] = []

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.memory += examples
        self.index = TextIndex([example.input for example in self.memory])

    def solve(self, input: Any, ctx: Context) -> Any:
        if not self.memory:
            return ""
        [position] = self.index.search(input, k=1)
        return self.memory[position].target
