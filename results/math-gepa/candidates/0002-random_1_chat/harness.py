"""Show 1 solved problem(s) from the corpus, chosen at random."""

from typing import Annotated, Literal

from metaharness.harness import Context, Hit, Range

RETRIEVER: Literal["random", "bm25", "dense"] = "random"
SHOTS: Annotated[int, Range(1, 8)] = 1
FORMAT: Literal["list", "chat"] = "chat"
ORDER: Literal["best first", "best last"] = "best first"
LONGEST_SOLUTION: Literal[300, 1000, 4000] = 4000  # In characters. Longer ones are not retrieved.


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        hits = ctx.fit(self.retrieve(input, ctx), lambda hits: prompt(hits, input, ctx))
        return ctx.llm(prompt(hits, input, ctx)).text

    def retrieve(self, problem: str, ctx: Context) -> list[Hit]:
        """Return the solved problems to show, best first."""
        if RETRIEVER == "random":
            return ctx.corpus.sample(SHOTS, max_solution_length=LONGEST_SOLUTION)
        return ctx.corpus.search(problem, SHOTS, method=RETRIEVER, max_solution_length=LONGEST_SOLUTION)


def prompt(hits: list[Hit], problem: str, ctx: Context) -> list[dict[str, str]]:
    if ORDER == "best last" and RETRIEVER != "random":
        hits = hits[::-1]
    if FORMAT == "list":
        examples = "".join(f"Solved problem: {hit.problem}\nSolution: {hit.solution}\n\n" for hit in hits)
        return [{"role": "user", "content": f"{ctx.task.instruction}\n\n{examples}Problem: {problem}"}]
    messages = [{"role": "system", "content": ctx.task.instruction}]
    for hit in hits:
        messages.append({"role": "user", "content": hit.problem})
        messages.append({"role": "assistant", "content": hit.solution})
    messages.append({"role": "user", "content": problem})
    return messages
