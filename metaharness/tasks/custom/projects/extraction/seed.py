"""Show the question with its documents, and hold the reply to a JSON schema."""

from typing import Any, Literal

from metaharness.harness import Context, TextIndex, read_json

# `tune` tries other values for constants that are declared like these.
DOCUMENTS: Literal[1, 2, 3] = 3  # How many to show, of those most like the question.
USE_SCHEMA: bool = True

SCHEMA = {
    "type": "object",
    "properties": {"supplier": {"type": "string"}, "amount": {"type": "integer"}, "reason": {"type": "string"}},
    "required": ["supplier", "amount", "reason"],
    "additionalProperties": False,
}


class Harness:
    def solve(self, input: dict[str, Any], ctx: Context) -> Any:
        documents = input["documents"]
        nearest = TextIndex(documents).search(input["question"], DOCUMENTS)
        shown = "\n\n".join(documents[position] for position in sorted(nearest))
        prompt = f"{ctx.task.instruction}\n\n{shown}\n\nQuestion: {input['question']}"
        reply = ctx.llm(prompt, max_tokens=80, response_format=SCHEMA if USE_SCHEMA else None)
        return read_json(reply.text)
