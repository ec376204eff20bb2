"""Weighted vote, with a third attempt that fits the budget and sharper free checks.

In the traces the third attempt was cut off before any calculation, so it could not
break the tie. When prose is unlikely to fit, ask for a few lines of Python instead
and evaluate them. An arithmetic slip also went unseen because the model writes
units in equations and puts the result on the next line; the checker now reads both.
Attempts restate numbers that they never use, so coverage is measured on
calculations. Token confidence helps to settle otherwise equal votes.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
UNIT = r"(?: [a-z]{2,}(?:/[a-z]+| per [a-z]+)?|/[a-z]{2,})"
CHAIN = re.compile(rf"(?<![\w.]){NUM}{UNIT}?(?: +[-+*/] +{NUM}{UNIT}?)+(?= *=)")
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
SCALE = re.compile(r"percent|dozen|pair|hundred|thousand|illion|half|third|quarter|square|cube")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
WORDS = dict(zip("three four five six seven eight nine ten eleven twelve".split(), range(3, 13)))
CODE_SHOT = [
    {"role": "system", "content": "Solve in Python."},
    {"role": "user", "content": "Al buys 3 pens at $4 each and pays $20. What is his change?"},
    {"role": "assistant", "content": "cost = 3 * 4\nchange = 20 - cost\nprint(change)"},
]


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    text = re.sub(r"\\[()\[\]]|\\left|\\right|\\,", " ", text)
    return re.sub(r" {2,}", " ", text)


def bare(text):
    """Join two-line equations and drop units where that is unambiguous."""

    def strip(m):
        before = m.string[: m.start()]
        if SCALE.search(m[0]) or not re.search(r"(?:[=:]|\b(?:is|be|has|have)) +$", before):
            return m[0]
        units = {u.rstrip("s") for u in re.findall(UNIT, m[0])}
        if len(units) > 1 and re.search(r"[+\-]", m[0]):
            return m[0]
        return re.sub(UNIT, "", m[0])

    text = re.sub(r"(?m)^([^=\n]+)=([^=\n]+)\n\1=", r"\1=\2 =", text)
    return CHAIN.sub(strip, text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def spelled(text):
    return {float(WORDS[w]) for w in re.findall(r"[a-z]+", text.lower()) if w in WORDS}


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
        position = m.start(2)
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)$", before[-20:]):
            continue
        if re.match(r"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)", after):
            continue
        if re.match(rf"{UNIT} +[+\-*/] ", after):  # the right side is not finished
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
    # A closing sentence often repeats other numbers beside the last result.
    results = re.findall(rf"= *(-?{NUM})", text)
    if results and float(results[-1]) in found and not ROUNDING.search(text):
        return float(results[-1])
    found = [n for n in found if n not in given] or found
    return found[-1] if found else None


def plausibility(value, problem, working):
    """Discount odd answers, and working that leaves given numbers unused."""
    given, used = numbers(problem), numbers(working) | spelled(working)
    weight = 1.0
    if abs(value - round(value)) > 1e-6:
        weight *= 0.15
    if value < 0:
        weight *= 0.15
    if value == 0:
        weight *= 0.4
    if value in given:
        weight *= 0.7
    used = {round(n, 6) for n in used}
    missing = 0.0
    for n in given | spelled(problem):
        forms = [n, n / 100]
        if re.search(rf"(?<![\d.]){re.escape(show(n))} ?(?:%|percent)", problem):
            forms += [1 + n / 100, 1 - n / 100, 100 - n, 100 + n, 100 / n if n else 0]
        if n > 1 and not any(round(f, 6) in used for f in forms):
            missing += 1 if n in given and n > 2 else 0.5
    return weight * 0.68 ** min(missing, 3)


def confidence(reply):
    try:
        values = [max(t["logprob"], -5.0) for t in reply.logprobs]
        return math.exp(max(-0.3, min(0.15, 1.2 * (sum(values) / len(values) + 0.2))))
    except Exception:
        return 1.0


def assess(reply, problem):
    given = numbers(problem)
    original = plain(reply.text)
    text, repaired = repair(bare(original), given)
    value = final_value(text, given)
    if value is None:
        return None
    working = "\n".join(s for s in original.splitlines() if re.search(r"[=+*/]|\d - \d", s))
    weight = plausibility(value, problem, working or original) * confidence(reply)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    return {"text": text if repaired else reply.text, "key": show(value), "weight": weight}


def assess_code(reply, problem):
    """Evaluate straight-line arithmetic only; anything else is read as prose."""
    names = {"min": min, "max": max, "abs": abs, "int": int, "round": round}
    value, steps, printed = None, [], False

    def run(expr):
        if not re.fullmatch(r"[\w .,+\-*/%()]+", expr):
            raise ValueError(expr)
        if re.search(r"__|\.\s*[A-Za-z_]|\*\*.*\*\*", expr):
            raise ValueError(expr)
        return float(eval(expr, {"__builtins__": {}}, names))

    try:
        for line in reply.text.splitlines():
            line = line.split("#")[0].strip()
            if re.match(r"(?:for|while|if) .*:$", line):
                return None
            m = re.fullmatch(r"([A-Za-z_]\w*) *([+\-*/]?)= *(.+)", line)
            if m:
                value = names[m[1]] = run(f"{m[1]} {m[2]} ({m[3]})" if m[2] else m[3])
                steps.append(line)
            elif re.match(r"print\(|return ", line):
                printed = True
                try:
                    value = run(re.sub(r"^(?:print|return) *", "", line))
                    steps.append(line)
                except Exception:
                    pass
                break
    except Exception:
        value = None
    if value is None or not math.isfinite(value):
        return None if re.search(r"print\(|```|\w_\w", reply.text) else assess(reply, problem)
    text = "\n".join(steps)
    weight = 0.6 * plausibility(value, problem, text)
    if reply.finish_reason == "length" and not printed:
        weight *= 0.1
    return {"text": text, "key": show(value), "weight": weight}


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {problem}",
            f"{problem}\nLet's think step by step.",
            f"{problem}\nShow each calculation briefly.",
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes, lengths, fallback = [], {}, [], ""
        for i, prompt in enumerate(prompts):
            size, reader = ctx.count_tokens(prompt), assess
            room = BUDGET - spent - size - overhead
            if i and lengths and room < min(sum(lengths) / len(lengths), 200):
                prompt = CODE_SHOT + [{"role": "user", "content": problem}]
                size = ctx.count_tokens("\n".join(m["content"] for m in prompt)) + 12
                room, reader = BUDGET - spent - size - overhead, assess_code
            if room < (35 if i else 1):
                break
            limit = min(room, 360 if reader is assess else 220)
            try:
                reply = ctx.llm(prompt, max_tokens=limit, logprobs=i == 0 or bool(lengths))
            except ModelError:
                spent += size + overhead
                continue
            prompt_tokens = reply.prompt_tokens or size + overhead
            lengths.append(reply.completion_tokens or limit)
            spent += prompt_tokens + lengths[-1]
            overhead = max(0, prompt_tokens - size) + 2
            fallback = fallback or reply.text
            try:
                attempt = reader(reply, plain(problem))
            except Exception:
                attempt = None
            if attempt:
                if i == 0:
                    attempt["weight"] *= 1.04
                attempts.append(attempt)
                key = attempt["key"]
                votes[key] = votes.get(key, 0.0) + attempt["weight"]
                if len(attempts) > 1 and votes[key] > 1.1:
                    break
            if reader is assess_code:
                break
        if not attempts:
            return fallback
        ctx.log(votes=str(votes), spent=spent)
        best = max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))
        return f"{best['text']}\n\n\\boxed{{{best['key']}}}"