"""Vote over up to three short zero-shot solutions, checked in code, within 900 tokens.

The failures seen were misreadings and dropped facts, which a differently worded
prompt may not repeat. A solution costs about 300 tokens, so two or three fit.
Stop when two agree. Otherwise prefer a finished solution with a plausible answer
that uses the given numbers. Arithmetic is replayed in code at no token cost.
The model ignored the request for a box in every trace, so the harness finds the
answer in the conclusion and boxes it.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
PROMPTS = (
    "Solve the problem step by step.\n\nProblem: {}",
    "{}\nLet's think step by step.",
    "{}\nSolve in short steps.",
)


def clean(text):
    text = re.sub(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text.replace("**", ""))
    text = re.sub(r"\\div|÷", "/", text).replace("−", "-")
    text = re.sub(r"\\left|\\right|\\[()\[\],!]|\\?\$", "", text)
    text = re.sub(r"(?<=\d) x (?=\d)", " * ", text)
    return re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)


def numbers(text):
    return [float(n) for n in re.findall(r"(?:(?<![\w)])-)?" + NUM, text)]


def show(value):
    return f"{value:.4f}".rstrip("0").rstrip(".")


def calculate(expr):
    if len(expr) > 150 or "**" in expr or not re.fullmatch(r"[\d.+\-*/() ]+", expr):
        return None
    if re.search(r"[\d)] *\(|\d +\d", expr):
        return None
    try:
        return float(eval(expr.strip(), {"__builtins__": {}}))
    except Exception:
        return None


def final_answer(text, given):
    boxes = re.findall(r"\\boxed\{([^{}]*)\}", text)
    if boxes and numbers(boxes[-1]):
        value = calculate(boxes[-1])
        return numbers(boxes[-1])[0] if value is None else value
    for line in reversed(text.splitlines()):
        found = numbers(line.rsplit("=", 1)[-1])
        if found:
            if "=" in line:
                return found[0]
            return ([n for n in found if n not in given] or found)[-1]
    return None


def replay(text, given):
    """Map miscalculated results to their true values, carrying them forward."""
    fixes = {}

    def substitute(match):
        value = float(match.group())
        return f"({fixes[value]})" if value in fixes else match.group()

    for line in text.splitlines():
        parts = re.sub(r"^\s*(?:[-*]|\d+\.)\s+", "", line).split("=")
        for left, right in zip(parts, parts[1:]):
            tail = re.search(r"[\d.+\-*/() ]+$", left)
            result = re.fullmatch(rf"\s*({NUM})(?:[.,]?\s*|[.,]? +[A-Za-z][^\d]*)", right)
            if not tail or not result:
                continue
            before, expr = left[: tail.start()].strip(), tail.group().strip()
            if before and not re.search(r"(?::|\b(?:is|are|be|has|have|was))$", before):
                continue
            if not re.match(r"[\d(].*[+\-*/]", expr):
                continue
            literal = calculate(expr)
            actual = calculate(re.sub(NUM, substitute, expr))
            stated = float(result.group(1))
            if literal is None or actual is None or stated in given:
                continue
            slip = abs(literal - stated)
            if literal != round(literal) and slip < 1:
                if actual == literal:
                    continue  # rounding or a remainder
            elif slip > 0.5 * max(abs(literal), stated):
                continue  # probably an unstated change of units
            if abs(actual - stated) > 0.011:
                fixes[stated] = round(actual, 6)
    return fixes


def assess(reply, given):
    text = clean(reply.text)
    answer = final_answer(text, given)
    if answer is None:
        return None
    fixes = replay(text, given)
    answer = fixes.get(answer, answer)
    weight = 0.9 if fixes else 1.0
    if reply.finish_reason == "length":
        weight *= 0.05
    if answer <= 0:
        weight *= 0.25
    if abs(answer - round(answer)) > 1e-4:
        weight *= 0.3
    if answer in given:
        weight *= 0.7
    working = " ".join(line for line in text.splitlines() if "=" in line) or text
    used = {abs(n) for n in numbers(working)}
    missing = sum(
        not any(abs(form - u) < 1e-6 for u in used for form in (n, n / 100, 1 + n / 100, 1 - n / 100))
        for n in given
    )
    weight *= 0.8 ** min(missing, 2)
    return show(answer), weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        given = {abs(n) for n in numbers(clean(input))}
        left, overhead = BUDGET, 40
        votes, texts, fallback = {}, {}, ""
        for i, template in enumerate(PROMPTS):
            prompt = template.format(input)
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if room < (90 if i else 1):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=min(room, 520 if i else 400))
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            verdict = assess(reply, given)
            if verdict is None:
                continue
            answer, weight = verdict
            votes[answer] = votes.get(answer, 0) + weight * (1 - 0.03 * i)
            texts.setdefault(answer, reply.text)
            if votes[answer] > 1.05:
                break
        ctx.log(votes=votes, tokens_left=left)
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        body = texts[best].replace("\\boxed", "")
        return f"{body}\n\nThe answer is \\boxed{{{best}}}"