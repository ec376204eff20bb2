"""Vote among short zero-shot attempts, with a calculator that reads units.

Nearly every equation in the traces has units ("4 hours/day * 5 days = 20 hours"),
which the old arithmetic repair could not parse, so it checked almost nothing.
Strip units and labels before recomputing, and carry corrections forward. Settle
disagreements with two more signals that cost no tokens: the model's confidence,
and results that were computed but never used. Prompts are unchanged. Skip a
third call that has too little room to finish. These changes are untested.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
RESULT = re.compile(rf"= *({NUM})")
CLAUSE = re.compile(r"[=\n]|[:,;.]\s")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
# Words that change a value, and so cannot be dropped as units.
OPERATIVE = re.compile(
    r"\b(?:dozens?|hundred|thousand|million|billion|percent|half|twice|double|plus|"
    r"minus|divided|multiplied|squared|cubed|than|and|or|remainder)\b",
    re.I,
)
MEASURE = re.compile(
    r"\b(second|minute|hour|day|week|month|year|inch|feet|foot|yard|mile|cent|dollar|"
    r"quarter|dime|nickel|ounce|pound|gram|kg|cm|meter|liter|ml|gallon|cup)(?:e?s)?\b"
)


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]+)\}\{([^{}]+)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=[\da-z] )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text).replace("−", "-")
    return re.sub(r"\\[()\[\],]|\\left|\\right", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = " ".join(expr.split())
    if not re.fullmatch(r"[\d. +\-*/()]{3,160}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    if re.search(r"\*\*|//|[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def calculate_with_units(expr):
    expr = re.sub(r"\([A-Za-z][^()+*=]*\)", " ", expr)  # labels
    if OPERATIVE.search(expr) or re.search(r"[+*] *[A-Za-z]|[ \d][-/] *[A-Za-z]", expr):
        return None
    if re.search(r"[+-]", expr) and not re.search(r"[*/]", expr):
        units = MEASURE.findall(expr)
        if len(set(units)) > 1 or 0 < len(units) < len(re.findall(NUM, expr)):
            return None  # may hide a conversion
    expr = re.sub(r"/?[A-Za-z][A-Za-z']+(?:-[A-Za-z]+)*", " ", expr)
    expr = re.sub(rf"({NUM})%", r"(\1/100)", expr)
    expr = re.sub(r"/ +(\d+/\d+)", r"/ (\1)", expr)
    return calculate(expr)


def left_side(before):
    """The expression that ends `before` and its value, if it is unambiguous."""
    clause = re.sub(r"^\s*[-*•] +", "", CLAUSE.split(before)[-1])
    for m in re.finditer(rf"(?:\( *)*{NUM}", clause):
        lead, expr = clause[: m.start()], clause[m.start() :]
        if re.search(r"[+\-*/^%{}\\]", lead) or OPERATIVE.search(lead):
            break
        if re.search(r"(?:[\w.:]|[\d)] +|\b(?:of|times|by|[A-Za-z]) +)$", lead):
            continue
        value = calculate_with_units(expr)
        if value is not None:
            return expr, value
    return "", None


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    position, fixed = 0, set()
    for _ in range(60):
        m = RESULT.search(text, position)
        if not m:
            break
        position = m.end()
        before, after = text[: m.start()], text[m.end() :]
        rest = re.sub(r"\([A-Za-z][^()]*\)", " ", CLAUSE.split(after)[0])
        if re.match(r"[A-Za-z]", rest) or re.search(r"[\d+*^%\\]| [-/] ", rest):
            continue
        if OPERATIVE.search(rest):
            continue
        expr, value = left_side(before)
        claimed = float(m[1])
        if value is None or value <= 0 or claimed <= 0 or abs(value - claimed) < 1e-6:
            continue
        if not numbers(expr) & fixed:
            places = len(m[1].partition(".")[2])
            if abs(value - claimed) < 10**-places - 1e-9:  # only rounding
                continue
            if not 0.5 < value / claimed < 2:  # probably a change of units
                continue
            if claimed.is_integer() and abs(value * 100 - round(value * 100)) > 1e-4:
                continue  # the expression is likelier to be miswritten than the result
        if claimed in given or claimed in numbers(before):
            continue
        new = show(value)
        after = re.sub(NUM, lambda n: new if float(n[0]) == claimed else n[0], after)
        text = text[: m.start(1)] + new + after
        position = m.start(1) + len(new)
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
    # A closing sentence often repeats a given number beside the answer.
    results = [float(n) for n in RESULT.findall(text)]
    if results and results[-1] in found and all(n in given for n in found):
        return results[-1]
    found = [n for n in found if n not in given] or found
    return found[-1] if found else None


def has_dead_end(text, value):
    """Whether some intermediate result is never mentioned again."""
    for m in RESULT.finditer(text):
        n, after = float(m[1]), text[m.end() :]
        if n == value or re.search(r"[\d+*]", CLAUSE.split(after)[0]):
            continue
        if left_side(text[: m.start()])[1] is not None and n not in numbers(after):
            return True
    return False


def mean_logprob(reply):
    try:
        values = [max(float(t["logprob"]), -6.0) for t in reply.logprobs]
        return sum(values) / len(values)
    except Exception:
        return 0.0


def assess(reply, problem):
    given = numbers(plain(problem))
    text = plain(reply.text)
    used = numbers(text)
    text, repaired = repair(text, given)
    value = final_value(text, given)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = 1.0
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if abs(value - round(value)) > 1e-6:
        weight *= 0.15
    if value < 0:
        weight *= 0.15
    if value == 0:
        weight *= 0.4
    if value in given:
        weight *= 0.7
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    missing = [n for n in given if n > 2 and n not in used and n / 100 not in used]
    weight *= 0.7 ** min(len(missing), 2)
    if has_dead_end(text, value):
        weight *= 0.75
    if repaired:
        weight *= 0.95
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {problem}",
            f"{problem}\nLet's think step by step.",
            f"{problem}\nShow each calculation briefly.",
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, lengths, support, votes = [], [], {}, {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if room < (max(80, 0.45 * min(lengths)) if lengths else 1):
                break
            limit = min(room, 360)
            try:
                reply = ctx.llm(prompt, max_tokens=limit, logprobs=True)
            except ModelError:
                spent += size + overhead
                continue
            prompt_tokens = reply.prompt_tokens or size + overhead
            lengths.append(reply.completion_tokens or limit)
            spent += prompt_tokens + lengths[-1]
            overhead = max(0, prompt_tokens - size) + 2
            try:
                attempt = assess(reply, problem)
            except Exception:
                attempt = {"text": reply.text, "key": None, "weight": 0.0}
            if i == 0:
                attempt["weight"] *= 1.04
            key = attempt["key"]
            support[key] = support.get(key, 0.0) + attempt["weight"]
            attempt["weight"] *= math.exp(1.5 * mean_logprob(reply))
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            attempts.append(attempt)
            if support[key] > 1.1:  # two sound attempts agree
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), spent=spent)
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]