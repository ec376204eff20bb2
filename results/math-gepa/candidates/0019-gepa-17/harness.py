"""Vote among zero-shot attempts, weighted by how their numbers flow to the answer.

In the observed failure, both attempts restated a given quantity but never computed
with it, which a check for mere mentions misses. So trace the calculations, and
discount unused givens and results that lead nowhere. Token confidence breaks close
votes at no token cost. The model writes units inside its equations, so strip those
before repairing arithmetic. The third attempt, which is short of room, carries its
instruction as the system message, to displace any default one.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
UNIT = re.compile(
    r"(?<=\d)"
    r"(?: +(?!percent|cent|dozen|hundred|thousand|million|billion|inch|squared|times)[a-z]{3,})?"
    r"(?:/[a-z]{2,}| per [a-z]+)?"
    r"(?: +\([A-Za-z][A-Za-z' \-]{2,}\))?"
    r"(?= +[+\-*/=] )"
)
OPERATOR = re.compile(
    r"[+*]|/ *[\d(]|\\frac|[\w)%] +- +[\w(]|\d-\d|% of|"
    r"\b(?:plus|minus|divided by|multiplied by)\b"
)
MARKER = re.compile(r"^[\s#]*(?:Step \d+[:.]?|\d+[.)](?=\s)|[-*•](?=\s))\s*", re.I)


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "").replace("\\%", "%")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)|(?<=[a-z]s )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\[()\[\],]|\\left|\\right", " ", text)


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
        if re.match(r" +(?:hours?|minutes?|feet|foot)(?:,| and)? +\d", after):  # mixed units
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


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    boxes = [b for b in boxes if re.search(r"\d", b)]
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
    if len(found) > 1:  # prefer the latest calculated result
        for result in reversed(trace(text)[1]):
            if result in found:
                return result
    return found[-1] if found else None


def trace(text):
    """The numbers that enter a calculation, and the results in order."""
    operands, results = set(), []
    for line in text.splitlines():
        for clause in re.split(r"(?<=[.!?:;,]) +", MARKER.sub("", line)):
            pending = False
            for part in clause.split("="):
                if OPERATOR.search(part):
                    operands |= numbers(part)
                    pending = True
                elif pending:
                    m = re.match(rf" *(?:\\boxed\{{)?({NUM})", part)
                    if m:
                        results.append(float(m[1]))
                    pending = False
    return operands, results


def flow(text, problem, value):
    """A factor below 1 for quantities that never reach the answer."""
    operands, results = trace(text)
    mentioned = numbers("\n".join(MARKER.sub("", line) for line in text.splitlines()))
    percents = {float(n) for n in re.findall(rf"({NUM}) *(?:%|percent)", problem)}
    # Fractions, clock times and ordinals are often used in another form.
    quantities = numbers(re.sub(r"\d+[/:]\d+|\d+(?:st|nd|rd|th)\b", " ", problem))
    factor = 1.0
    for n in quantities:
        if n <= 1:
            continue
        forms = [n, n / 100]
        if n in percents:
            forms += [1 + n / 100, 1 - n / 100, 100 - n, 100 + n, 100 / n]
        if any(abs(f - x) < 1e-6 for f in forms for x in operands):
            continue
        if n == 2:
            factor *= 0.88
        elif not any(abs(f - x) < 1e-6 for f in forms for x in mentioned):
            factor *= 0.62
        else:
            factor *= 0.7 if operands else 0.85
    loose = {r for r in results if r not in operands and abs(r - abs(value)) > 1e-6}
    return max(factor, 0.25) * 0.8 ** min(len(loose), 2)


def confidence(reply):
    """A mild factor around 1 from the mean log-probability, if there is one."""
    try:
        values = [max(t["logprob"], -5.0) for t in reply.logprobs]
        mean = sum(values) / len(values)
        return min(1.25, max(0.7, math.exp(1.5 * (mean + 0.22))))
    except Exception:
        return 1.0


def assess(reply, problem):
    problem = plain(problem)
    given = numbers(problem)
    text, repaired = repair(UNIT.sub("", plain(reply.text)), given)
    value = final_value(text, given)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = flow(text, problem, value) * confidence(reply)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if abs(value - round(value)) > 1e-6:
        weight *= 0.12
    if value < 0:
        weight *= 0.1
    if value == 0:
        weight *= 0.3
    if value in given:
        weight *= 0.65
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    if value >= 0 and re.search(r"= *-\d", text):
        weight *= 0.6
    if repaired:
        weight *= 0.9
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        requests = [
            (None, f"{ctx.task.instruction}\n\nProblem: {problem}"),
            (None, f"{problem}\nLet's think step by step."),
            ("Show each calculation briefly.", problem),
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes = [], {}
        for i, (system, user) in enumerate(requests):
            prompt, size = user, ctx.count_tokens(user)
            if system:
                prompt = [
                    {"role": "system", "content": system},
                    {"role": "user", "content": user},
                ]
                size += 10
            room = BUDGET - spent - size - overhead
            if room < (80 if attempts else 1):
                break
            limit = min(room, 360 if i == 0 else 420)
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
            except Exception:
                attempt = {"text": reply.text, "key": None, "weight": 0.0}
            if i == 0:
                attempt["weight"] *= 1.04
            attempts.append(attempt)
            key = attempt["key"]
            agrees = key in votes
            if agrees and min(votes[key], attempt["weight"]) > 0.1:
                votes[key] = 1.2 * (votes[key] + attempt["weight"])
            else:
                votes[key] = votes.get(key, 0.0) + attempt["weight"]
            if agrees and votes[key] > 1.1:
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), spent=spent)
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]