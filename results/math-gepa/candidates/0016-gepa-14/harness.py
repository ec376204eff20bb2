"""Keep the checked vote, but make the third attempt different and check more arithmetic.

In the observed failure, three rewordings repeated one misreading, so the third call
bought nothing. It now follows a short retrieved solution when that fits, and otherwise
sees the question first. It is skipped when it could not overturn the vote.
The model often writes units inside equations, which the calculator could not read;
it now reads those, and chained equations. Attempts that restate a quantity but never
calculate with it, or ignore one given in words, are mildly discounted.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 888
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
UNIT = (
    r"(?!(?:dozen|half|hundred|thousand|million|billion|percent|times|squared|cubed)s?\b)"
    r"[a-z]{3,}(?:/[a-z]+| per [a-z]+)?(?= *[+\-*/)=])"
)
EQUATION = re.compile(rf"([\d(](?:[\d. +\-*/()]|(?<=\d ){UNIT})*)= *(-?{NUM})")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
WORKING = re.compile(r"[=+*/]|\d - |\b(?:times|plus|minus|divid|multipl|add|subtract)", re.I)
WORDS = {
    r"twice|doubled?|doubles": {2},
    r"half": {2, 0.5, 1.5, 2.5, 30, 50, 6},
    r"thrice|tripled?|triples|three": {3},
    r"four": {4},
    r"five": {5},
    r"six": {6},
    r"seven": {7},
    r"eight": {8},
    r"nine": {9},
    r"ten": {10},
    r"dozens?": {12, 6, 24, 36},
}


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    text = re.sub(r"\\[()\[\],]|\\left|\\right", " ", text)
    return re.sub(r" {2,}", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = expr.strip()
    if not re.fullmatch(r"[\d. +\-*/()]{3,120}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    if re.search(r"\*\*|//|[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    position, fixed = 0, set()
    for _ in range(60):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.start(2)  # the right side may begin the next link of a chain
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|and|[a-z]) +)$", before[-20:]):
            continue
        if re.match(r"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)", after):
            continue
        if re.match(r"(?: [a-z/]+){1,3} (?:[+\-*/]|and \d)", after):
            continue
        expr = re.sub(r"[a-z]+(?:/[a-z]+)?", "", m[1])
        value, claimed = calculate(expr), float(m[2])
        if value is None or value <= 0 or claimed <= 0 or abs(value - claimed) < 1e-6:
            continue
        if not numbers(expr) & fixed:
            places = len(m[2].partition(".")[2])
            if abs(value - claimed) < 10**-places - 1e-9:  # only rounding
                continue
            if not 0.5 < value / claimed < 2:  # probably a change of units
                continue
            units = {u.rstrip("s") for u in re.findall(r"[a-z]+", m[1])}
            if len(units & {"second", "minute", "hour", "feet", "inche", "cent"}) > 1:
                continue
        if claimed in given or claimed in numbers(before + " " + expr):
            continue
        new = show(value)
        after = re.sub(NUM, lambda n: new if float(n[0]) == claimed else n[0], after)
        text = text[: m.start(2)] + new + after
        position = m.start(2) + len(new)
        fixed.add(float(new))
    return text, bool(fixed)


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    if boxes:
        last = boxes[-1].split("=")[-1]
        value = calculate(last)
        if value is not None:
            return value
    else:
        lines = [line for line in text.splitlines() if re.search(r"\d", line)]
        if not lines:
            return None
        sentences = re.split(r"(?<=[.!?]) +", lines[-1])
        last = [s for s in sentences if re.search(r"\d", s)][-1].split("=")[-1]
    found = [float(n) for n in re.findall(SIGNED, last)]
    # A closing sentence often repeats a given number after the answer.
    found = [n for n in found if n not in given] or found
    return found[-1] if found else None


def coverage(text, problem, given):
    """A weight for how fully the working uses the problem's quantities."""
    text = re.sub(r"(?m)^ *(?:Step )?\d+[.:)] ", "", text)
    mentioned = numbers(text)
    worked = numbers(" ".join(s for s in text.splitlines() if WORKING.search(s)))
    weight = 1.0
    for n in given:
        forms = {n, n / 100}
        if n > 2 and not forms & worked:
            weight *= 0.88 if forms & mentioned else 0.7
    for word, forms in WORDS.items():
        if re.search(rf"\b(?:{word})\b", problem, re.I) and not forms & mentioned:
            weight *= 0.85
    return max(weight, 0.45)


def assess(reply, problem):
    given = numbers(plain(problem))
    original = plain(reply.text)
    text, repaired = repair(original, given)
    value = final_value(text, given)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = coverage(original, problem, given)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if abs(value - round(value)) > 1e-6:
        weight *= 0.1
    if value < 0:
        weight *= 0.1
    if value == 0:
        weight *= 0.4
    if value in given:
        weight *= 0.7
    if DOUBT.search(text) and not DOUBT.search(problem):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


def last_prompt(problem, ctx, room):
    """A differently framed prompt that leaves space for a reply within `room` tokens."""
    try:
        hits = ctx.corpus.search(problem, 5, method="dense", source="GSM8K", max_solution_length=350)
        for hit in hits:
            steps = re.sub(r"<<[^>]*>>", "", hit.solution).split("####")[0].strip()
            if "\\boxed" not in steps and "answer is" not in steps:
                steps += f"\nThe answer is {hit.answer}."
            messages = [
                {"role": "user", "content": hit.problem},
                {"role": "assistant", "content": steps},
                {"role": "user", "content": problem},
            ]
            if room - ctx.count_tokens(messages) >= 160:
                return messages
    except Exception:
        pass
    question = re.split(r"(?<=[.!?]) +", problem)[-1]
    prompt = f"{problem}\nShow each calculation briefly."
    if question != problem and question.endswith("?"):
        focused = f"Goal: {question}\n\n{prompt}"
        if room - ctx.count_tokens(focused) >= 150:
            return focused
    return prompt


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {problem}",
            f"{problem}\nLet's think step by step.",
            None,
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes = [], {}
        for i, prompt in enumerate(prompts):
            prompt = prompt or last_prompt(problem, ctx, BUDGET - spent - overhead)
            size = ctx.count_tokens(prompt)
            extra = overhead + (0 if isinstance(prompt, str) else 14)  # two more turns
            room = BUDGET - spent - size - extra
            if room < (90 if attempts else 1):
                break
            limit = min(room, 400 if i else 360)
            try:
                reply = ctx.llm(prompt, max_tokens=limit)
            except ModelError:
                spent += size + extra
                continue
            prompt_tokens = reply.prompt_tokens or size + extra
            spent += prompt_tokens + (reply.completion_tokens or limit)
            overhead = max(0, prompt_tokens - size) + 2
            try:
                attempt = assess(reply, problem)
            except Exception:
                attempt = {"text": reply.text, "key": None, "weight": 0.0}
            attempt["weight"] *= (1.04, 1.0, 0.92)[i]
            attempts.append(attempt)
            key = attempt["key"]
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            ranked = sorted(votes.values(), reverse=True) + [0.0]
            if i and ranked[0] - ranked[1] > 0.88:  # one more vote could not overturn it
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), spent=spent)
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]