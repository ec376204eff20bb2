"""Vote among up to three differently worded greedy calls, and stop once two agree. Parents: 1

Small changes of prompt flip many answers: 1 and 2 solve 59% between them, and in probes a short system prompt fixed 5 of 7
of 1's misses. Wrong answers scatter, so agreement should pick the right one. With no agreement, prefer a finished reply
with a positive whole answer that calculates with the problem's numbers. The third prompt draws shorter replies, to fit
in what remains of the 900 tokens.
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


def plausibility(text, value, finished, problem):
    if value is None:
        return -10.0
    given = set(numbers(problem))
    used = {abs(n) for line in text.splitlines() if "=" in line for n in numbers(line)}
    unused = sum(n not in used and n / 100 not in used for n in given)
    doubts = bool(re.search(r"cannot|can't|not possible|error in|round(?:ed)? (?:down|up)|approximately", text))
    return 4 * finished + 2 * value.is_integer() + 2 * (value > 0) - doubts - 0.5 * min(unused, 3) - 0.25 * (value in given)


class Harness:
    def solve(self, input, ctx):
        prompts = [
            [{"role": "system", "content": "Solve step by step."}, {"role": "user", "content": input}],
            [{"role": "user", "content": f"{ctx.task.instruction}\n\nProblem: {input}"}],
            [{"role": "user", "content": input}],
        ]
        left, tried = 890, []
        for messages in prompts:
            room = left - ctx.count_tokens(messages) - 25  # The margin covers the template's default system message.
            if tried and room < 90:
                break
            reply = ctx.llm(messages, max_tokens=max(1, min(420, room)))
            left -= reply.prompt_tokens + reply.completion_tokens
            value, finished = final_number(reply.text, input), reply.finish_reason != "length"
            merit = plausibility(reply.text, value, finished, input)
            ctx.log(value=value, finished=finished, merit=merit, left=left)
            if finished and value is not None and value > 0 and any(v == value and f for _, v, f, _ in tried):
                return boxed(reply.text, value)
            tried.append((merit, value, finished, reply.text))
        _, value, _, text = max(tried, key=lambda t: t[0])
        return boxed(text, value)
