"""One call, with the instruction cut to a four-word system message. Parents: 1

Probes show that with no system message (or an empty one) the chat template adds a 17-token default. Replacing it, and
dropping the request for a box that the model mostly ignores, saves 31 of 108 tokens and keeps the step-by-step replies.
The harness boxes the answer itself, and allows longer replies, since 5 of the parent's were cut off.
"""

import re

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")


def numbers(text):
    return [float(n.replace(",", "")) for n in NUMBER.findall(text)]


def final_number(text, problem):
    """The boxed number, or else the last line's result, passing over numbers that only echo the question."""
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].replace("{,}", ",").replace("\\!", "").split("}")[0]
        found = numbers(box)
        if len(found) == 1 and "frac" not in box:
            return found[0]
        return None
    lines = [line for line in text.splitlines() if numbers(line)]
    if not lines or "frac" in lines[-1].rsplit("=", 1)[-1]:
        return None
    line = lines[-1]
    tail = numbers(line.rsplit("=", 1)[-1])
    if "=" in line and tail:
        return tail[0]
    found, given = numbers(line), numbers(problem)
    return ([n for n in found if n not in given] or found)[-1]


def boxed(text, value):
    if value is None:
        return text
    return f"{text}\n\nThe answer is \\boxed{{{int(value) if value.is_integer() else value}}}."


class Harness:
    def solve(self, input, ctx):
        messages = [{"role": "system", "content": "Solve step by step."}, {"role": "user", "content": input}]
        room = max(1, min(560, 880 - ctx.count_tokens(messages)))
        text = ctx.llm(messages, max_tokens=room).text
        return boxed(text, final_number(text, input))
