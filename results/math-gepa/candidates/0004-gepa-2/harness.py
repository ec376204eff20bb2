"""Vote over up to three short zero-shot prompts, with checks done in code.

The traces show orderly steps without examples, but one solution stopped a step
early, none boxed its answer, and each used about a third of the 900 tokens.
So spend the rest on differently worded attempts, and stop once two sound ones
agree. Untested guesses about a small model, which cost no tokens: repair plain
arithmetic slips, and give less weight to solutions that are cut off, ignore a
given number, or end in a negative or fractional value.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)"
NUMBER = re.compile(NUM)
SIGNED = re.compile(rf"(?:(?<![\w)])-)?{NUM}")
# A wholly numeric "expression = result" that starts a line or follows = or :
EQUATION = re.compile(
    rf"(?:^|[=:])([\d .,$()+*/×÷-]+)= *\$?({NUM})"
    r"(?![\w%]|[.,:]\d| *[-+*/×÷^%(\\\d]| +x\b)",
    re.M,
)


def value(s):
    return float(s.replace(",", ""))


def show(x):
    return f"{x:.6f}".rstrip("0").rstrip(".")


def numbers(text):
    return {value(s) for s in NUMBER.findall(text)}


def calculate(expr):
    expr = expr.replace("×", "*").replace("÷", "/").replace("$", "")
    expr = re.sub(r",(?=\d{3})", "", expr).strip().lstrip("-* ")
    if re.search(r"\*\*|//|,|[\d)] *\(", expr) or len(NUMBER.findall(expr)) < 2:
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))  # digits and operators only
    except Exception:
        return None


def repair(text, problem):
    """Carry corrected results forward; count the slips too ambiguous to fix."""
    pos = slips = 0
    while True:
        m = EQUATION.search(text, pos)
        if not m:
            return text, slips
        pos = m.start(2)
        said, true = value(m[2]), calculate(m[1])
        if true is None or true < 0 or re.match(r" *-\S", m[1]):
            continue
        rounding = 1 if said.is_integer() and abs(true - round(true)) > 1e-6 else 0.011
        if abs(true - said) < rounding:
            continue
        if said in numbers(problem + " " + text[:pos]):
            slips += 1
            continue
        text = text[:pos] + NUMBER.sub(
            lambda n: show(true) if value(n[0]) == said else n[0], text[pos:]
        )


def final_answer(text, problem):
    text = text.replace("{,}", ",").replace(",\\!", ",")
    if "\\boxed{" in text:
        box = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
        if box:
            if re.search(r"frac|sqrt|\d[/:]\d", box[-1]):
                return None
            found = SIGNED.findall(box[-1])
            if found:
                return value(found[0])
    for line in reversed(text.splitlines()):
        found = [value(s) for s in SIGNED.findall(line.split("=")[-1])]
        if found:
            # A closing sentence often repeats a given: "... 70 miles in 2 days."
            given = numbers(problem)
            return ([x for x in found if x not in given] or found)[-1]
    return None


def judge(reply, problem):
    text, slips = repair(reply.text, problem)
    answer = final_answer(text, problem)
    weight = 0.6 if slips else 1.0
    if reply.finish_reason == "length":
        weight *= 0.05
    if answer is None or answer < 0:
        weight *= 0.2
    elif not answer.is_integer():
        weight *= 0.3
    elif answer == 0:
        weight *= 0.5
    used = numbers(text)
    for n in numbers(problem):
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if not any(abs(f - u) < 1e-6 for f in forms for u in used):
            weight *= 0.75
    return answer, weight, text


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nShow each calculation briefly.",
        ]
        left, overhead = BUDGET, 40
        tried, votes = [], {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if tried and room < 80:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)))
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            answer, weight, text = judge(reply, input)
            weight *= 1 - 0.03 * i  # ties go to the earlier prompt
            tried.append((answer, weight, text))
            if answer is not None:
                votes[answer] = votes.get(answer, 0) + weight
                if votes[answer] > 1:
                    break
        if not tried:
            return ""
        ctx.log(votes=[(a, round(w, 2)) for a, w, _ in tried], tokens_left=left)
        answer, _, text = max(tried, key=lambda t: (votes.get(t[0], t[1]), t[1]))
        if answer is None:
            return text
        return f"{text}\n\nThe answer is \\boxed{{{show(answer)}}}."