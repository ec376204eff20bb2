"""Solve zero-shot, check the solution in code, and retry only when it looks wrong.

In the traces the model ignores the leading instruction (it never boxes), and
fails by skipping steps or dropping a given quantity. Its replies also run
near the 300-token default. So the instruction goes after the problem and the
reply gets more room. Token-free checks look for truncation, unused givens,
false arithmetic and implausible answers. A clean solution costs one call.
Otherwise differently worded attempts follow while the 900-token budget
allows, and a vote weighted by the checks picks one. Untested.
"""

import re

from metaharness.harness import ModelError

BUDGET = 880
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"


def plain(text):
    """Reduce LaTeX and money notation to plain arithmetic."""
    text = re.sub(r"\\[,!;]", "", text).replace("{,}", ",")
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\?\$|\*\*|\\left|\\right", "", text)
    text = re.sub(r"\\[dt]?frac\{(%s)\}\{(%s)\}" % (NUM, NUM), r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\[()\[\]]", " ", text).replace("\\%", "%")


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def final_value(text):
    """The boxed number, or else the last number."""
    if "\\boxed" in text:
        tail = text.rsplit("\\boxed", 1)[1]
        fraction = re.match(r"\{\s*\(?(-?\d+)/([1-9]\d*)", tail)
        if fraction:
            return int(fraction[1]) / int(fraction[2])
        found = re.findall("-?" + NUM, tail)[:1]
    else:
        found = re.findall(r"(?<!\w)-?" + NUM, text)
    return float(found[-1]) if found else None


def false_arithmetic(text):
    """Whether a purely numeric 'expression = number' is false."""
    for line in text.splitlines():
        parts = line.split("=")
        for left, right in zip(parts, parts[1:]):
            lhs = re.search(r"(?:^|:|\b(?:is|are|has|be)\s)([\d\s.+*/()-]+)$", left)
            rhs = re.match(r"\s*(-?%s)(?:\s*[.,]?\s*$|\s+[A-Za-z]{3})" % NUM, right)
            if not lhs or not rhs:
                continue
            expr = lhs[1].strip().lstrip("- ")
            if "**" in expr or re.search(r"[\d)]\s*\(", expr):
                continue
            if not re.search(r"[+*/-]", expr):
                continue
            try:  # expr holds only digits, operators and brackets
                value = float(eval(expr, {"__builtins__": {}}))
            except Exception:
                continue
            decimals = len(rhs[1].partition(".")[2])
            if abs(abs(value) - abs(float(rhs[1]))) >= 10 ** -decimals - 1e-9:
                return True
    return False


def weigh(problem, reply):
    """Return the answer and a weight, which is 1 when every check passes."""
    text = plain(reply.text)
    value = final_value(text)
    if value is None:
        return None, 0.01
    weight = 1.0
    if reply.finish_reason == "length":
        weight *= 0.05
    if value < 0 or value != round(value):
        weight *= 0.25
    elif value == 0:
        weight *= 0.5
    if false_arithmetic(text):
        weight *= 0.4

    givens = numbers(plain(problem))
    working = numbers(" ".join(s for s in text.splitlines() if "=" in s) or text)
    used = {round(n, 6) for n in working}
    for n in givens - {1.0}:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if not any(round(f, 6) in used for f in forms):
            weight *= 0.65
    if value in givens:
        weight *= 0.8
    return value, weight


class Harness:
    def solve(self, input, ctx):
        prompts = [
            f"{input}\n\n{ctx.task.instruction}",
            f"{input}\nLet's think step by step.",
            f"{ctx.task.instruction}\n\nProblem: {input}",
        ]
        left = BUDGET
        attempts, votes = [], {}
        for prompt in prompts:
            # The margin covers the chat template, in case it is not counted.
            size = ctx.count_tokens(prompt) + 30
            room = min(520, left - size)
            if room < (140 if attempts else 1):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=room)
            except ModelError:
                left -= size
                continue
            left -= reply.prompt_tokens + reply.completion_tokens
            try:
                value, weight = weigh(input, reply)
            except (ValueError, OverflowError):
                value, weight = None, 0.01
            attempts.append((value, weight, reply.text))
            votes[value] = votes.get(value, 0) + weight
            if votes[value] >= 1:
                break

        if not attempts:
            return ""
        value, _, text = max(attempts, key=lambda a: (votes[a[0]], a[1]))
        if value is not None and "\\boxed" not in text:
            # A closing sentence often ends on a given, as in "8 pens in 2 days".
            last = plain(text.strip().splitlines()[-1])
            fresh = numbers(last) - numbers(plain(input))
            if len(fresh) == 1 and value >= 0 and not re.search(r"[=/]", last):
                text += f"\n\\boxed{{{fresh.pop():.12g}}}"
        return text