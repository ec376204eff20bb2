"""Ask the model, with the instruction and the labels but no examples."""

from typing import Any

from metaharness.harness import Context, as_text, is_conversation


class Harness:
    def solve(self, input: Any, ctx: Context) -> Any:
        labels = f"\nLabels: {', '.join(ctx.task.labels)}" if ctx.task.labels else ""
        instruction = ctx.task.instruction + labels
        if not is_conversation(input):
            reply = ctx.llm(f"{instruction}\n\nInput: {as_text(input, ctx.images)}\nAnswer:", images=ctx.images)
        elif input[0]["role"] not in ("system", "developer"):
            reply = ctx.llm([{"role": "system", "content": instruction}, *input])
        elif ctx.task.instruction:
            reply = ctx.llm([{**input[0], "content": f"{input[0]['content']}\n\n{instruction}"}, *input[1:]])
        else:  # The conversation brings the only instruction.
            reply = ctx.llm(input)
        return ctx.task.read_answer(reply.text)
