"""Vote over up to three zero-shot solutions, weighted by token-free checks.

The baseline uses about a third of the token budget. Its misses often leave a
given number unused or end on a non-integer, and they omit the box. Differently
worded attempts should make different mistakes, so agreement and sanity checks
should pick a right solution more often. The chosen answer is boxed explicitly.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:\.\d+)?|\.\d+)")
BOX = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")


def numbers(text):
    text = re.sub(r"(?i)step \d+|^[ \t]*\d+\.[ \t]", " ", text, flags=re.M)
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = text.replace("\\$", "").replace("$", "")
    return [round(float(n), 6) for n in NUMBER.findall(text)]


def final_answer(text, given):
    """The concluding number, or None if the answer is not a plain number."""
    boxes = BOX.findall(text)
    if boxes:
        found = numbers(boxes[-1])
        symbolic = re.search(r"\\(?:sqrt|pi)", boxes[-1])
        return found[0] if len(found) == 1 and not symbolic else None
    sentences = [s for s in re.split(r"\n|(?<=[a-z][.!])\s+", text) if numbers(s)]
    if not sentences:
        return None
    last = sentences[-1].split("=")[-1]
    if re.search(r"frac|\d/\d", last):
        return None
    found = numbers(last) or numbers(sentences[-1])
    # Skip given quantities that the closing sentence merely repeats.
    computed = [n for part in text.split("=")[1:] for n in numbers(part)[:1]]
    if computed and computed[-1] in found:
        return computed[-1]
    return ([n for n in found if n not in given] or found)[-1]


def trust(text, answer, given, truncated):
    """A vote's weight: 1 if the solution passes every check."""
    if truncated:
        return 0.05
    weight = 1.0
    if answer is None:
        weight *= 0.3
    elif answer < 0:
        weight *= 0.2
    elif not answer.is_integer():
        weight *= 0.25
    elif answer == 0 or answer in given:
        weight *= 0.8
    used = {abs(n) for n in numbers(text)}
    for n in {abs(g) for g in given}:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if n > 1 and not any(round(f, 6) in used for f in forms):
            weight *= 0.6
    return weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        given = set(numbers(input))
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            input + "\nLet's think step by step.",
            f"{input}\n{ctx.task.instruction}",
        ]
        left, overhead = BUDGET, 60
        attempts, votes = [], {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = min(450, left - size - overhead)
            if room < (90 if attempts else 1):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=room)
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size) + 2

            text = reply.text
            answer = final_answer(text, given)
            truncated = reply.finish_reason == "length" and not BOX.search(text)
            weight = trust(text, answer, given, truncated)
            key = ("unparsed", i) if answer is None else answer
            votes[key] = votes.get(key, 0) + weight
            attempts.append((key, weight, answer, text))
            if votes[key] > 1:  # a further attempt could not overturn this
                break

        if not attempts:
            return ""
        ctx.log(attempts=[[a[2], a[1]] for a in attempts], tokens_left=left)
        _, _, answer, text = max(attempts, key=lambda a: (votes[a[0]], a[1]))
        if answer is None:
            return text
        shown = int(answer) if answer.is_integer() else answer
        return f"{text}\n\nThe answer is \\boxed{{{shown}}}."
