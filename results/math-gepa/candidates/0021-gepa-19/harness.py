"""Vote among zero-shot attempts, weighted by an audit of how their numbers flow.

In both failures the attempts all disagreed, so the weights alone chose the answer.
The winners were visibly unsound: one gave up and had a coefficient taken as its
answer, and one never combined its partial results. The old check was also content
when a given number was merely restated. So trace operands and results in code, and
discount unused givens, invented operands, dead-end results and refusals. Read the
answer as the latest computed result in the closing sentence, and let the model's
log-probabilities break near ties. None of this adds a prompt token.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
OPERATOR = re.compile(
    r"[+*]|/ *[\d(]| - |\d-\d|% of|\b(?:plus|minus|divided|multiplied|half of)\b"
)
ALGEBRA = re.compile(r"\d[a-zA-Z]\b|\b[b-zB-HJ-Z] *[+*/=]|[+*/] *[b-zB-HJ-Z]\b")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|an error|(?:cannot|can't) have a (?:fraction|negative)",
    re.I,
)
REFUSAL = re.compile(
    r"(?:cannot|can't|unable to) (?:be )?(?:calculate|determine|solve|find|provide)|"
    r"(?:enough|more|additional|insufficient|without this) information",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
WORDS = dict(
    zip(
        "one two three four five six seven eight nine ten eleven twelve thirteen "
        "fourteen fifteen sixteen seventeen eighteen nineteen twenty".split(),
        range(1, 21),
    ),
    thirty=30, forty=40, fifty=50, sixty=60, seventy=70, eighty=80, ninety=90,
    hundred=100, thousand=1000, million=1000000,
)
# Constants that a solution may bring in when the problem mentions their unit.
UNITS = {
    r"%|percent|cent|meter|metre|penn": (100, 10),
    r"hour|minute|second|[ap]\.?m\b": (60, 24, 12, 30, 3600),
    r"week|day": (7, 5, 14, 24),
    r"month|year|annual": (12, 30, 31, 52, 365),
    r"dozen|inch|feet|foot|yard": (12, 6, 36),
    r"quarter|dime|nickel": (25, 10, 5, 100, 0.1, 0.05),
    r"kilo|gram|liter|litre|\bk[gm]\b|\bml\b": (1000,),
    r"pound|ounce|gallon|pint|cup|\btons?\b": (8, 16, 128, 2000),
}


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "").replace("\\%", "%")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]+)\}\{([^{}]+)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<= )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text).replace("−", "-")
    return re.sub(r"\\[()\[\]]|\\left|\\right", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def spelled(text):
    return {float(WORDS[w]) for w in re.findall(r"[a-z]+", text.lower()) if w in WORDS}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def unlabel(text):
    """Drop step numbers and bullets, which are not quantities or operators."""
    text = re.sub(r"(?i)\bstep \d+[:.]?", "", text)
    return re.sub(r"(?m)^[ \t]*(?:\d+[.)]|[-*]) +", "", text)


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
    for _ in range(40):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.end()
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)\Z", before[-20:]):
            continue
        if re.match(r"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)", after):
            continue
        value, claimed = calculate(m[1]), float(m[2])
        if value is None or value <= 0 or claimed <= 0 or abs(value - claimed) < 1e-6:
            continue
        if not numbers(m[1]) & fixed:
            places = len(m[2].partition(".")[2])
            if abs(value - claimed) < 10**-places - 1e-9:  # only rounding
                continue
            if not 0.5 < value / claimed < 2:  # probably a change of units
                continue
        if claimed in given or claimed in numbers(before + " " + m[1]):
            continue
        new = show(value)
        after = re.sub(NUM, lambda n: new if float(n[0]) == claimed else n[0], after)
        text = text[: m.start(2)] + new + after
        position = m.start(2) + len(new)
        fixed.add(float(new))
    return text, bool(fixed)


def trace(text):
    """The numbers that enter calculations, and the results in order."""
    operands, results, pending = set(), [], False
    for sentence in re.split(r"\n|(?<=[.!?]) +", text):
        for i, part in enumerate(sentence.split("=")):
            if i and pending:
                clause = re.split(r"[,;]| and | so ", part)[0]
                m = re.match(rf" *(?:\\boxed\{{)?-?({NUM})", clause)
                if m and not OPERATOR.search(clause):
                    results.append(float(m[1]))
                    pending, part = False, part[m.end() :]
            found = numbers(part)
            if found and OPERATOR.search(part):
                operands |= found
                pending = True
    return operands, results


def final_value(text, given, results):
    """The answer, and the piece of text that it was read from."""
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    if boxes:
        last = boxes[-1]
    else:
        sentences = [s for s in re.split(r"\n|(?<=[.!?]) +", text) if re.search(r"\d", s)]
        if not sentences:
            return None, ""
        last = sentences[-1]
    last = last.split("=")[-1]
    value = calculate(last)
    if value is not None:
        return value, last
    found = [float(n) for n in re.findall(SIGNED, last)]
    if results and results[-1] in found:
        return results[-1], last
    # A closing sentence often repeats a given number after the answer.
    found = [n for n in found if n not in given] or found
    found = [n for n in found if n in results] or found
    return (found[-1] if found else None), last


def audit(problem, text, value, operands, results):
    """A weight for how well the calculations connect the givens to the answer."""
    given, words = numbers(problem), spelled(problem)
    mentioned = numbers(text)
    percents = {float(n) for n in re.findall(rf"({NUM}) *(?:%|percent)", problem)}
    known = given | words | {0.0, 1.0, 2.0, 3.0, 4.0, 0.5, 0.25, 0.75}
    weight = 1.0

    for n in given | {w for w in words if w > 2}:
        forms = {n, round(n / 100, 6)}
        if n in percents:
            forms |= {round(x, 6) for x in (1 + n / 100, 1 - n / 100, 100 + n, 100 - n)}
        known |= forms
        if n <= 1 or forms & operands:
            continue
        if n == 2 or n not in given:
            weight *= 0.85
        else:
            weight *= 0.75 if forms & mentioned else 0.62
    weight = max(weight, 0.35)

    if ALGEBRA.search(text):  # the trace cannot follow symbols
        return weight * 0.9

    for pattern, constants in UNITS.items():
        if re.search(pattern, problem, re.I):
            known.update(constants)
    known.update(results)
    near = {
        round(x, 4)
        for a in given | words
        for b in given | words | {1.0, 2.0}
        for x in (a + b, abs(a - b), a * b, a / b if b else 0)
    }
    invented = [n for n in operands if n not in known and round(n, 4) not in near]
    dead = {n for n in results if n != value and n not in operands and n not in given}
    weight *= 0.78 ** min(len(invented), 2) * 0.75 ** min(len(dead), 2)
    if not results:
        weight *= 0.7
    elif value != results[-1]:
        weight *= 0.85
    return weight


def confidence(reply):
    try:
        values = [max(float(t["logprob"]), -8.0) for t in reply.logprobs]
        mean = sum(values) / len(values)
    except Exception:
        return 1.0
    return min(1.2, max(0.65, math.exp(1.8 * (mean + 0.18))))


def assess(reply, problem):
    problem = plain(problem)
    given = numbers(problem)
    original = unlabel(plain(reply.text))
    text, repaired = repair(original, given)
    operands, results = trace(text)
    value, source = final_value(text, given | spelled(problem), results)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = audit(problem, text, value, operands, results) * confidence(reply)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        concluded = re.search(r"(?i)(?:therefore|final answer|answer is)[^\n]*\d \w[^\n]*\Z", text)
        weight *= 0.3 if concluded else 0.05
    if REFUSAL.search(text[-250:]):
        weight *= 0.05
    if re.search(r"\d[b-fnxyzA-E]\b", source):  # still has an unknown in it
        weight *= 0.2
    if abs(value - round(value)) > 1e-6:
        weight *= 0.1
    if value < 0:
        weight *= 0.1
    if value == 0:
        weight *= 0.2
    if value in given:
        weight *= 0.7
    if DOUBT.search(text):
        weight *= 0.45
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    if repaired:
        weight *= 0.9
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
        attempts, votes = [], {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if i == 1 and room < 230:  # too tight for the wordy style
                continue
            if room < (80 if attempts else 1):
                break
            limit = min(room, 380)
            try:
                reply = ctx.llm(prompt, max_tokens=limit, logprobs=True)
            except ModelError:
                spent += size + overhead
                continue
            prompt_tokens = reply.prompt_tokens or size + overhead
            spent += prompt_tokens + (reply.completion_tokens or limit)
            overhead = max(0, prompt_tokens - size) + 2
            try:
                attempt = assess(reply, problem)
            except Exception as error:
                ctx.log(error=repr(error))
                attempt = {"text": reply.text, "key": None, "weight": 0.0}
            if i == 0:
                attempt["weight"] *= 1.04
            attempts.append(attempt)
            key = attempt["key"]
            agreed = key in votes
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            if agreed and votes[key] > 0.95:
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), spent=spent)
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]