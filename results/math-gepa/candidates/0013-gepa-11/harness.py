"""Vote over up to three short zero-shot solutions, checked in code, within 900 tokens.

In the traces the model never boxes its answer, makes one-off slips in setting a problem up,
and sometimes derails into an unfinished solution with a negative, fractional answer.
Differently worded prompts should slip in different ways, so agreement is evidence, and
unfinished or implausible answers can be outvoted. Code reads the answer from the conclusion,
recomputes plain arithmetic and boxes the winner. Calls stop as soon as two solutions agree.
This has not been run.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?<![\w.)])-?{NUM}"
EQUATION = re.compile(
    r"(?:^|[=:]|\b(?:is|are|has|be|of)\b(?<!of))[ ]*"
    r"([\d(][\d.()+*/ -]*)=[ ]*"
    rf"(-?{NUM})(?![\w%(]|\.\d| *[-+*/^%])",
    re.M,
)


def clean(text):
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\?\$|\*\*|\\left|\\right|\\[()\[\]]", "", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\d)", "*", text)
    return re.sub(r"\\div|÷", "/", text)


def calculate(expression):
    if len(expression) > 150 or "**" in expression:
        return None
    if not re.fullmatch(r"[\d.()+*/ -]+", expression):
        return None
    try:
        return float(eval(expression.strip(), {"__builtins__": {}}))
    except Exception:
        return None


def numbers(text):
    return [float(n) for n in re.findall(SIGNED, text)]


def whole(value):
    return abs(value - round(value)) < 1e-6


def final_number(text, given):
    """The boxed number, or else the number that the conclusion adds to the problem's own."""
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    if boxes:
        inside = boxes[-1].split("=")[-1]
        value = calculate(inside)
        if value is not None:
            return value
        if numbers(inside):
            return numbers(inside)[0]
    for sentence in reversed(re.split(r"\n|(?<=[a-z][.!])\s+", text)):
        tail = re.split(r"=|answer is", sentence)[-1]
        found = numbers(tail)
        if found:
            fresh = [n for n in found if n not in given]
            if fresh:
                return fresh[-1]
            stated = re.findall(rf"\b(?:is|are|be)\s+(-?{NUM})", tail)
            return float(stated[-1]) if stated else found[0]
    return None


def recompute(text, given):
    """Map miscalculated results to the right ones, carrying each fix through later steps."""
    fixes = {}

    def substitute(match):
        n = float(match.group())
        return f"({fixes[n]:.8f})" if n in fixes and n not in given else match.group()

    for match in EQUATION.finditer(text):
        expression, written = match.groups()
        if len(re.findall(NUM, expression)) < 2:
            continue
        value = calculate(re.sub(NUM, substitute, expression))
        if value is None:
            continue
        places = len(written.partition(".")[2])
        tolerance = 1e-6 if whole(value) else 10.0 ** -places  # allow rounding
        if abs(value - float(written)) >= tolerance:
            fixes[float(written)] = value
        else:
            fixes.pop(float(written), None)
    return fixes


def assess(reply, problem):
    """A solution's answer, and the weight of its vote."""
    text, given = clean(reply.text), set(numbers(clean(problem)))
    value = final_number(text, given)
    if value is None:
        return None, 0.0
    weight = 1.0
    fixes = recompute(text, given)
    if fixes:
        weight *= 0.8
        fixed = fixes.get(value)
        if fixed is not None and fixed > 0 and whole(fixed):
            value = fixed
    if reply.finish_reason == "length" and "\\boxed" not in text:
        weight *= 0.1
    if value <= 0:
        weight *= 0.25
    if not whole(value):
        weight *= 0.3
    if value in given:
        weight *= 0.8
    if given:  # solutions that ignore some of the data are less often right
        weight *= 0.7 + 0.3 * len(given & set(numbers(text))) / len(given)
    return round(value, 6), weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nSolve in short steps.",
        ]
        left, overhead, fallback = BUDGET, 50, ""
        votes, texts = {}, {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = min(380, left - size - overhead)
            if i and room < 80:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 16))
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            try:
                value, weight = assess(reply, input)
            except (ValueError, OverflowError):
                continue
            ctx.log(attempt=i, value=value, weight=weight, left=left)
            if value is None:
                continue
            votes[value] = votes.get(value, 0.0) + weight * (1 - 0.03 * i)
            texts.setdefault(value, reply.text)
            if votes[value] > 1.1:
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        answer = round(best) if whole(best) else best
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nThe answer is \\boxed{{{answer}}}"