"""Ask the model, with the instruction and the labels but no examples."""

from typing import Any

from metaharness.harness import Context, as_text, is_conversation


class Harness:
    def solve(self, input: Any, ctx: Context) -> Any:
        labels = f"\nLabels: {', '.join(ctx.task.labels)}" if ctx.task.labels else ""
        if not is_conversation(input):
            reply = ctx.llm(f"{ctx.task.instruction}{labels}\n\nInput: {as_text(input)}\nAnswer:", images=ctx.images)
        elif input[0]["role"] in ("system", "developer"):  # The conversation brings its own instruction.
            reply = ctx.llm(input)
        else:
            reply = ctx.llm([{"role": "system", "content": ctx.task.instruction + labels}, *input])
        return ctx.task.read_answer(reply.text)
