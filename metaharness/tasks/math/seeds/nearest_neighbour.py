"""A control that calls no model: answer with the solution of the most similar problem in the corpus."""

from metaharness.harness import Context


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        hits = ctx.corpus.search(input, k=1)
        return hits[0].solution if hits else ""
