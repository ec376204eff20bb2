"""Vote among up to three zero-shot attempts, breaking ties by soundness, not brevity.

In the observed failure all attempts disagreed, and the length penalty picked the
"briefly" attempt, which had skipped steps. So drop that penalty, let the third
attempt reason in full when it fits, and make a brief one mainly a tie-breaker.
Add free signals: token confidence, results computed but never used, and ignored
number words. The model often writes units inside equations, or chains them, which
hid them from the arithmetic repair; those are now recomputed too.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
UNIT = re.compile(
    r"(?<=\d)(?: [a-z]{2,}){0,3}(?:/[a-z]{2,})?(?: \([A-Za-z' ]+\))?(?= [+\-*/=] [\d(])"
)
NOT_A_PLAIN_UNIT = re.compile(
    r"\b(?:dozens?|percent|hundred|thousand|million|cents|quarters?|dimes?|nickels?|"
    r"inches|ounces|minutes|seconds|pairs?|more|less|fewer|times|and|is|are|squared)\b"
)
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
WORDS = {
    "three|thrice|triple[sd]?": 3, "four": 4, "five": 5, "six": 6, "seven": 7,
    "eight": 8, "nine": 9, "ten": 10, "twelve": 12, "fifteen": 15,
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


def strip_units(text):
    return UNIT.sub(lambda m: m[0] if NOT_A_PLAIN_UNIT.search(m[0]) else "", text)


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
    for _ in range(80):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.start(2)  # the right side may begin the next link of a chain
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)\Z", before[-20:]):
            continue
        if re.match(r"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)", after):
            continue
        if re.match(r"[A-Za-z /]* [+\-*/] ", after):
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
    found = [n for n in found if n not in given] or found
    if not found:
        return None
    computed = {n for n, _ in results(text)}
    return ([n for n in found if n in computed] or found)[-1]


def results(text):
    """Each number that ends an equation, with the text that follows it."""
    out = []
    for m in re.finditer(rf"= *(-?{NUM})", text):
        rest = text[m.end() :]
        if not re.match(r"[A-Za-z%(]|[^=\n.,]*[+\-*/] *[(\d]", rest):
            out.append((float(m[1]), rest))
    return out


def ignored(problem, given, text):
    """How many of the problem's quantities the solution never mentions."""
    used = numbers(text)
    count = 0
    for n in given:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if n > 2 and not any(abs(f - u) < 1e-9 for f in forms for u in used):
            count += 1
    for word, n in WORDS.items():
        pattern = rf"(?<!-)\b(?:{word})\b(?!-)"
        if re.search(pattern, problem, re.I) and n not in used:
            count += not re.search(pattern, text, re.I)
    return count


def confidence(reply):
    """A mild factor from the mean token log-probability; 1 if there is none."""
    try:
        values = [t["logprob"] for t in reply.logprobs]
        mean = sum(values) / len(values)
        return min(1.25, max(0.7, math.exp(2 * (mean + 0.2))))
    except Exception:
        return 1.0


def assess(reply, problem):
    given = numbers(plain(problem))
    original = plain(reply.text)
    text, repaired = repair(strip_units(original), given)
    value = final_value(text, given)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = 1.0
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.08
    if abs(value - round(value)) > 1e-6:
        weight *= 0.12
    if value < 0:
        weight *= 0.12
    if value == 0:
        weight *= 0.3
    if value in given:
        weight *= 0.7
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    weight *= 0.7 ** min(ignored(problem, given, original), 2)
    steps = results(text)
    unused = {
        n for n, rest in steps if n != value and n not in given and abs(n) not in numbers(rest)
    }
    weight *= 0.78 ** min(len(unused), 2)
    if any(n < 0 for n, _ in steps):
        weight *= 0.85
    if repaired:
        weight *= 0.9
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        plans = [  # a prompt, and how far its answer is trusted
            (f"{ctx.task.instruction}\n\nProblem: {problem}", 1.04),
            (f"{problem}\nLet's think step by step.", 1.0),
            (f"Question: {problem}\nAnswer step by step.", 0.97),
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, lengths, votes, sound = [], [], {}, {}
        for i, (prompt, trust) in enumerate(plans):
            size = ctx.count_tokens(prompt)
            if i == 2 and lengths and BUDGET - spent - size - overhead < 0.9 * min(lengths):
                prompt, trust = f"{problem}\nShow each calculation briefly.", 0.6
                size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if room < (70 if attempts else 1):
                break
            limit = min(room, 400)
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
            key = attempt["key"]
            sound[key] = sound.get(key, 0.0) + attempt["weight"]
            attempt["weight"] *= trust * confidence(reply)
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            attempts.append(attempt)
            if sound[key] > 1.05:  # two reasonably sound attempts agree
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), spent=spent)
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]