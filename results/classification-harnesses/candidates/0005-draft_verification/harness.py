"""Draft Verification, which the paper's search discovered: draft from near examples, then test the draft.

The second call shows near examples that have the draft's label, and near examples that have others.
"""

from typing import Any

from metaharness.harness import Context, Example, TextIndex, as_text, read_answer, read_json

SHOTS = 5


class Harness:
    def __init__(self) -> None:
        self.memory: list[Example] = []
        self.index = TextIndex([])

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.memory += [example.as_text() for example in examples]
        self.index = TextIndex([example.input for example in self.memory])

    def solve(self, input: Any, ctx: Context) -> Any:
        input = as_text(input, ctx.images)
        nearest_first = [self.memory[position] for position in self.index.search(input, len(self.memory))]
        answer = write_draft(input, nearest_first, ctx)
        if len(nearest_first) >= SHOTS:
            answer = verify(answer, input, nearest_first, ctx)
        return read_json(answer) if ctx.task.json_targets else answer


def write_draft(input: str, nearest_first: list[Example], ctx: Context) -> str:
    def prompt(shots: list[Example]) -> str:
        return f"{instruction(ctx)}\n\n{format_examples(shots)}Input: {input}\nAnswer:"

    shots = ctx.fit(nearest_first[:SHOTS], prompt)
    return read_answer(ctx.llm(prompt(shots), images=ctx.images).text, ctx.task.labels)


def verify(draft: str, input: str, nearest_first: list[Example], ctx: Context) -> str:
    """Show the model examples for and against the draft, and return the answer that it settles on."""
    confirmers = [example for example in nearest_first if example.target.casefold() == draft.casefold()]
    challengers = [example for example in nearest_first if example.target.casefold() != draft.casefold()]

    def prompt(shots: list[Example]) -> str:
        with_that_answer = format_examples([shot for shot in shots if shot in confirmers])
        with_other_answers = format_examples([shot for shot in shots if shot in challengers])
        return (
            f"{instruction(ctx)}\n\nA draft answer is: {draft}\n\n"
            f"Similar inputs with that answer:\n\n{with_that_answer}"
            f"Similar inputs with other answers:\n\n{with_other_answers}"
            f"Keep the draft, or change it.\n\nInput: {input}\nAnswer:"
        )

    # Sorted, so that the farthest examples are left out if they do not all fit.
    shots = sorted(confirmers[:SHOTS] + challengers[:SHOTS], key=nearest_first.index)
    shots = ctx.fit(shots, prompt)
    answer = read_answer(ctx.llm(prompt(shots), images=ctx.images).text, ctx.task.labels)
    return answer or draft


def instruction(ctx: Context) -> str:
    labels = f"\nLabels: {', '.join(ctx.task.labels)}" if ctx.task.labels else ""
    return ctx.task.instruction + labels


def format_examples(examples: list[Example]) -> str:
    return "".join(f"Input: {example.input}\nAnswer: {example.target}\n\n" for example in examples)
