"""No retrieval: ask the model, and return its whole solution."""

from metaharness.harness import Context


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        return ctx.llm(f"{ctx.task.instruction}\n\nProblem: {input}").text
