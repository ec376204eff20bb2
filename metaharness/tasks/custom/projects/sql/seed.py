"""Show the schema and a few random examples, and take the first query in the reply."""

import random
import re
from typing import Literal

from metaharness.harness import Context, Example, TextIndex, ToolError

# `tune` tries other values for constants that are declared like these.
EXAMPLES: Literal["random", "nearest"] = "random"
SHOTS: Literal[1, 2, 4] = 2
REPAIR: bool = False


class Harness:
    def __init__(self) -> None:
        self.memory: list[Example] = []
        self.index = TextIndex([])

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.memory += examples
        random.shuffle(self.memory)
        self.index = TextIndex([example.input for example in self.memory])

    def solve(self, input: str, ctx: Context) -> str:
        messages = [{"role": "system", "content": f"{ctx.task.instruction}\n{ctx.tools.schema()}"}]
        for shot in self.choose_examples(input):
            messages.append({"role": "user", "content": shot.input})
            messages.append({"role": "assistant", "content": shot.target})
        messages.append({"role": "user", "content": input})
        query = first_query(ctx.llm(messages).text)
        if REPAIR:
            try:
                ctx.tools.run_sql(query)
            except ToolError as error:
                messages.append({"role": "assistant", "content": query})
                messages.append({"role": "user", "content": f"Mend it: {error}"})
                query = first_query(ctx.llm(messages).text)
        return query

    def choose_examples(self, question: str) -> list[Example]:
        if EXAMPLES == "nearest":
            positions = self.index.search(question, SHOTS)
            return [self.memory[position] for position in reversed(positions)]  # The nearest comes last.
        return self.memory[:SHOTS]


def first_query(reply: str) -> str:
    """Return the first SQL query in a reply, or the whole reply if it holds none."""
    start = r"\b(with\s+\w+\s+as|select)\b"
    end = r"(?=;|```|\n\n|$)"
    match = re.search(f"{start}.*?{end}", reply, re.IGNORECASE | re.DOTALL)
    return match.group().strip() if match else reply
