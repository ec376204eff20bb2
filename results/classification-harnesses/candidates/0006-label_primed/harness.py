"""Label-Primed Query, which the paper's search discovered: one call that shows the whole space of labels.

It lists the known labels, then the nearest example of each, then pairs of near examples whose labels differ.
"""

from typing import Any

from metaharness.harness import Context, Example, TextIndex, as_text

PAIRS = 6
NEIGHBOURS = 30  # The pairs are drawn from this many examples nearest to the query.
MAX_TOKENS = 24_000  # The prompt's limit, however large the model's window is.


class Harness:
    def __init__(self) -> None:
        self.memory: list[Example] = []
        self.index = TextIndex([])

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.memory += [example.as_text() for example in examples]
        self.index = TextIndex([example.input for example in self.memory])

    def solve(self, input: Any, ctx: Context) -> Any:
        input = as_text(input, ctx.images)
        positions = self.index.search(input, len(self.memory))  # Nearest first.
        closest_by_label: dict[str, Example] = {}
        for position in positions:
            example = self.memory[position]
            closest_by_label.setdefault(example.target, example)
        labels = ", ".join(ctx.task.labels or sorted(closest_by_label))

        def prompt(closest: list[Example], pairs: list[tuple[Example, Example]]) -> str:
            coverage = "".join(format_example(example) for example in closest)
            contrasts = "".join(f"{format_example(first)}But:\n{format_example(second)}" for first, second in pairs)
            return (
                f"{ctx.task.instruction}\nKnown labels: {labels}\n\nThe closest example of each label:\n\n{coverage}"
                f"Similar inputs whose labels differ:\n\n{contrasts}Input: {input}\nAnswer:"
            )

        # Where room is short, the pairs get up to half of it, and the farthest examples are left out.
        pairs = self.contrastive_pairs(positions[:NEIGHBOURS])
        pairs = ctx.fit(pairs, lambda pairs: prompt([], pairs), max_tokens=min(MAX_TOKENS, ctx.window) // 2)
        closest = list(closest_by_label.values())
        closest = ctx.fit(closest, lambda closest: prompt(closest, pairs), max_tokens=MAX_TOKENS)
        return ctx.task.read_answer(ctx.llm(prompt(closest, pairs), images=ctx.images).text)

    def contrastive_pairs(self, positions: list[int]) -> list[tuple[Example, Example]]:
        """Pair each of these examples in turn with the most similar of the rest that has another label."""
        pairs: list[tuple[Example, Example]] = []
        unpaired = list(positions)
        while unpaired and len(pairs) < PAIRS:
            anchor = self.memory[unpaired.pop(0)]
            rivals = [position for position in unpaired if self.memory[position].target != anchor.target]
            if rivals:
                similarities = self.index.scores(anchor.input)
                partner = max(rivals, key=lambda position: similarities[position])
                unpaired.remove(partner)
                pairs.append((anchor, self.memory[partner]))
        return pairs


def format_example(example: Example) -> str:
    return f"Input: {example.input}\nAnswer: {example.target}\n\n"
