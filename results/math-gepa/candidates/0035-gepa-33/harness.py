"""Keep the short zero-shot prompt, check the solution in code, and retry only when it looks wrong.

In the traces the model reasons sensibly without examples, but never writes a box, so the host
takes the last number, which may only restate the question. Its replies are wordy enough for 300
tokens to cut longer ones off. So allow a longer reply and box the answer in code. I also expect
a model this small to slip in arithmetic and overlook quantities: recompute its equations, and
if the solution is unfinished, skips a given number, or ends on a negative or fractional value,
retry within the 900 tokens and take a vote weighted by those checks.
"""

import re

from metaharness.harness import ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = re.compile(r"(?<![\w.)])-?" + NUM)
EQUATION = re.compile(
    r"([\d.+\-*/() ]+)= *(-?" + NUM + r")(?![\w%^:]|\.\d| *[-+*/(\\]| +\d| +x\b)"
)
WORDS = {
    2: "two|twice|double|half", 3: "three|thrice|triple|third", 4: "four|quarter",
    5: "five|fifth", 6: "six", 7: "seven", 8: "eight", 9: "nine", 10: "ten", 12: "twelve|dozen",
}


def plain(text):
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    for old, new in (
        ("{,}", ","), ("\\!", ""), ("\\,", ""), ("\\$", ""), ("$", ""), ("**", ""),
        ("\\%", "%"), ("\\times", "*"), ("\\cdot", "*"), ("×", "*"), ("\\div", "/"),
        ("÷", "/"), ("−", "-"), ("–", "-"), ("\\left", ""), ("\\right", ""),
        ("\\(", ""), ("\\)", ""), ("\\[", ""), ("\\]", ""),
    ):
        text = text.replace(old, new)
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    return re.sub(r"(?<=\d) x (?=\d)", " * ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expr):
    expr = expr.strip()
    if len(expr) > 150 or not re.fullmatch(r"[\d.+\-*/() ]+", expr):
        return None
    if "**" in expr or "//" in expr or re.search(r"[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}, {}))
    except Exception:
        return None


def repair(text, given):
    """Fix wrong numeric equations and carry the results forward; count those left unfixed."""
    position, unfixed = 0, 0
    for _ in range(60):
        match = EQUATION.search(text, position)
        if not match:
            break
        position = match.end()
        expr = match.group(1).strip()
        if not re.match(r"[\d(]", expr) or not re.search(r"[-+*/]", expr):
            continue
        before = text[:match.start()].rstrip(" ")
        if not re.search(r"(?:\A|[\n=,]|\D:|\b(?:is|are|be|has|have|had|was|were|get))\Z", before):
            continue
        true, said = calculate(expr), float(match.group(2))
        if true is None or abs(true - said) < 0.011:
            continue
        if abs(true - round(true)) > 1e-6 and abs(true - said) < 1:
            continue  # rounding
        if abs(true * 100 - said) < 0.5 or abs(true - said * 100) < 1e-6:
            continue  # percentages or cents
        head = text[:match.start(2)]
        if said in given or said in numbers(head) or re.search(r"/\d+ */", expr):
            unfixed += 1  # ambiguous, so leave it alone
            continue
        fixed = show(true)
        tail = SIGNED.sub(
            lambda m: fixed if float(m.group()) == said else m.group(), text[match.end(2):]
        )
        text, position = head + fixed + tail, len(head) + len(fixed)
    return text, unfixed


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{([^{}]*)\}", text)
    if boxes:
        value = calculate(boxes[-1])
        if value is not None:
            return value
        found = SIGNED.findall(boxes[-1])
        if found:
            return float(found[0])
    lines = [line for line in text.splitlines() if SIGNED.search(line)]
    if not lines:
        return None
    sentence = [s for s in re.split(r"(?<=[.!?]) +", lines[-1]) if SIGNED.search(s)][-1]
    found = [float(n) for n in SIGNED.findall(sentence.rsplit("=", 1)[-1])]
    if found and "=" in sentence:
        return found[0]
    found = found or [float(n) for n in SIGNED.findall(sentence)]
    return ([n for n in found if n not in given] or found)[-1]


def unused(problem, text):
    """How many of the problem's numbers take no part in any calculation."""
    work = "\n".join(line for line in text.splitlines() if re.search(r"[=+*/]", line)) or text
    used = numbers(work)
    missing = 0
    for n in {float(x) for x in re.findall(r"(?<![\w:/.])" + NUM + r"(?![\w:/]|\.\d)", problem)}:
        forms = [n]
        if "%" in problem or "cent" in problem:
            forms += [n / 100, 1 + n / 100, 1 - n / 100, 100 - n, 100 + n]
        if n == 1 or any(abs(f - u) < 1e-6 for f in forms for u in used):
            continue
        if n in WORDS and re.search(r"\b(?:" + WORDS[n] + r")\b", work, re.I):
            continue
        missing += 1
    return missing


def assess(problem, reply):
    given = numbers(problem)
    text, unfixed = repair(plain(reply.text), given)
    value = final_value(text, given)
    if value is None:
        return text, None, 0.0
    weight = 0.6 ** min(unfixed, 2) * 0.55 ** min(unused(problem, text), 3)
    if reply.finish_reason == "length":
        weight *= 0.05
    if value <= 0:
        weight *= 0.15
    if abs(value - round(value)) > 1e-4:
        weight *= 0.15
    if value in given:
        weight *= 0.75
    return text, value, weight


class Harness:
    def solve(self, input, ctx):
        problem = plain(input)
        attempts = [
            (f"{ctx.task.instruction}\n\nProblem: {input}", 0),
            (f"{input}\nLet's think step by step.", 0),
            (f"{input}\nSolve in short steps.", 0.4),
        ]
        left, overhead = BUDGET, 40
        votes, texts, fallback = {}, {}, ""
        for i, (prompt, temperature) in enumerate(attempts):
            size = ctx.count_tokens(prompt)
            room = min(460, left - size - overhead)
            if i and room < 110:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 16), temperature=temperature)
            except ModelError:
                continue
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size) + 2
            fallback = fallback or reply.text
            try:
                text, value, weight = assess(problem, reply)
            except Exception:
                continue
            if value is None:
                continue
            answer = show(round(value, 4))
            votes[answer] = votes.get(answer, 0) + weight
            texts.setdefault(answer, text)
            if votes[answer] >= 0.99:
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)  # ties go to the earliest attempt
        ctx.log(votes=votes)
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nThe answer is \\boxed{{{best}}}"