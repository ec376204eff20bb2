"""Keep prompts zero-shot; spend the 900 tokens on checked attempts and a vote.

In the traces the model reasons well in its own style, but never boxes its answer,
comes close to the 300-token cap, and loses its way in the longest solution. So:
allow longer replies, fix plain arithmetic in code, distrust attempts that are cut
off, ignore given numbers or end negative or fractional, and retry while the budget
lasts. A weighted vote picks the solution, and code boxes its answer. Untested.
"""

import re

from metaharness.harness import ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
NUMBER = re.compile(r"(?<![\d.])" + NUM)
SIGNED = re.compile(r"(?:(?<![\w)])-)?" + NUM)
EQUATION = re.compile(
    r"(?:^|[=:]|\b(?:is|are|has|have|be|get|gets|costs?|needs?)\b)"
    r" *([\d(][\d.+*/() -]*)= *(" + NUM + r")(?![\w%]|\.\d| *[-+*/^(\d%\\]| +x\b)",
    re.M,
)


def plain(text):
    """Turn LaTeX and money into plain arithmetic."""
    text = re.sub(r"\\?\$|\\[()\[\]!,]|\\left|\\right|\*\*", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|textbf|mathbf)\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\d)", " * ", text)
    return re.sub(r"\\div|÷", "/", text).replace("\\%", "%")


def numbers(text):
    return [float(n) for n in NUMBER.findall(text)]


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expr):
    expr = expr.strip()
    if not re.fullmatch(r"[\d.+*/() -]{1,200}", expr):
        return None
    if re.search(r"\*\*|//|[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def first_slip(text):
    for m in EQUATION.finditer(text):
        expr, said = m.groups()
        value = calculate(expr)
        if value is None or len(numbers(expr)) < 2:
            continue
        places = len(said.partition(".")[2])
        tolerance = 10.0 ** -places if places or "/" in expr else 1e-6
        if abs(value - float(said)) >= tolerance:
            return m.start(2), float(said), value
    return None


def repair(text, given):
    """Carry corrected results forward, unless the wrong number is ambiguous."""
    fixed = text
    for _ in range(8):
        slip = first_slip(fixed)
        if slip is None:
            return fixed, True
        at, wrong, right = slip
        if right < 0 or wrong in given or wrong in numbers(fixed[:at]):
            break
        fixed = fixed[:at] + NUMBER.sub(
            lambda m: show(right) if float(m.group()) == wrong else m.group(),
            fixed[at:],
        )
    return text, False


def final_answer(text, given):
    boxes = re.findall(r"\\boxed\{([^{}]*\d[^{}]*)\}", text)
    if boxes:
        line = boxes[-1]
        value = calculate(line)
        if value is not None:
            return value
    else:
        lines = [s for s in text.splitlines() if re.search(r"\d", s)]
        if not lines:
            return None
        line = lines[-1]
    found = [float(n) for n in SIGNED.findall(line.rsplit("=", 1)[-1])]
    if not found:
        return None
    results = re.findall(r"= *(-?" + NUM + ")", text)
    if results and float(results[-1]) in found:
        return float(results[-1])
    return ([n for n in found if n not in given] or found)[-1]


def assess(reply, given):
    """Return the solution, its answer, and how far to trust it."""
    text, sound = repair(plain(reply.text), given)
    answer = final_answer(text, given)
    if answer is None:
        return reply.text, None, 0.0
    weight = 1.0 if sound else 0.4
    if reply.finish_reason == "length":
        weight *= 0.1
    if answer < 0:
        weight *= 0.1
    elif answer == 0:
        weight *= 0.4
    if abs(answer - round(answer)) > 1e-4:
        weight *= 0.25
    else:
        answer = float(round(answer))
    if answer in given:
        weight *= 0.7
    used = set(numbers(text))
    if any(n not in used and n / 100 not in used for n in given):
        weight *= 0.7
    return text, answer, weight


class Harness:
    def solve(self, input, ctx):
        given = set(numbers(plain(input)))
        prompts = [
            (f"{ctx.task.instruction}\n\nProblem: {input}", 0),
            (f"{input}\nLet's think step by step.", 0),
            (f"Solve step by step: {input}", 0.4),
        ]
        left, overhead = BUDGET, 50
        attempts, votes = [], {}
        for i, (prompt, temperature) in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if i and room < 100:
                break
            try:
                reply = ctx.llm(
                    prompt, max_tokens=max(1, min(room, 460)), temperature=temperature
                )
            except ModelError:
                break
            cost = reply.prompt_tokens + reply.completion_tokens
            left -= cost
            overhead = max(0, reply.prompt_tokens - size)
            try:
                text, answer, weight = assess(reply, given)
            except (ValueError, OverflowError):
                text, answer, weight = reply.text, None, 0.0
            attempts.append((text, answer, weight))
            votes[answer] = votes.get(answer, 0.0) + weight
            if votes[answer] > 1.3:
                break  # two attempts agree
            if i == 0 and weight == 1.0 and left < 1.5 * cost:
                break  # no room for the two attempts needed to outvote it

        if not attempts:
            return ""
        ctx.log(attempts=[a[1:] for a in attempts], tokens=BUDGET - left)
        text, answer, _ = max(attempts, key=lambda a: (votes[a[1]], a[2]))
        if answer is None:
            return text
        return f"{text}\n\nThe answer is \\boxed{{{show(answer)}}}"