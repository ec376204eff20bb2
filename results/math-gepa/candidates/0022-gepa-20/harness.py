"""Short zero-shot attempts, repaired by a calculator and chosen by a checked vote.

In the traces the model reasons well without examples, but never boxes its answer,
and its one failure is a slip in a single step. An attempt costs about 300 tokens,
so the budget goes on further attempts instead of demonstrations. Code corrects
arithmetic and discounts answers that are cut off, negative, fractional or ignore
given numbers. It stops once another call is unlikely to change the winner.
"""

import re

from metaharness.harness import ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
UNIT = r"(?: +[A-Za-z]{2,}){0,3}(?:/[A-Za-z]+)?"
TERM = rf"[( ]*{NUM}{UNIT}[ )]*"
LEFT = re.compile(rf"{TERM}(?:[-+*/]{TERM})+$")
RIGHT = re.compile(rf"\s*(-?{NUM}){UNIT}\s*(?:[.,;](?:\s.*)?)?$")
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
MEASURES = r"\b(hour|minute|second|day|week|month|year|cent|feet|inch|pound|ounce|dozen)"


def plain(text):
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"\\d?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\?\$|\\[()\[\],]|\\left|\\right|\*\*", "", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\d)", " * ", text)
    text = re.sub(r"\\div|÷", " / ", text)
    return re.sub(r"[ \t]+", " ", text.replace("−", "-"))


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(text):
    """The value of the self-contained arithmetic that ends the text, or None."""
    match = LEFT.search(text)
    if not match:
        return None
    before, expr = text[:match.start()].rstrip(), match.group()
    if before and not re.search(r"(?:[:,]|\b(?:is|are|be|has|have|had|total of))$", before):
        return None
    if re.search(r"\d:$", before) and not expr.startswith(" "):
        return None  # a clock time or a ratio
    if re.search(r"/ *[\d.]+/\d|\b(?:and|of|half|times|percent)\b", expr):
        return None
    if re.search(r"[-+]", expr) and len(set(re.findall(MEASURES, expr))) > 1:
        return None
    expr = re.sub(r"/?[A-Za-z]+", "", expr).strip()
    if not re.fullmatch(r"[\d.+\-*/() ]+", expr) or "**" in expr:
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def repair(text, given):
    """Correct wrong results and carry the corrections into later steps."""
    fixes, known, lines, doubts = {}, set(given), [], 0
    for line in text.splitlines():
        parts = line.split("=")
        for i in range(len(parts)):
            parts[i] = re.sub(NUM, lambda m: fixes.get(float(m.group()), m.group()), parts[i])
            match = RIGHT.match(parts[i]) if i else None
            value = calculate(parts[i - 1]) if match else None
            if value is not None:
                said = float(match.group(1))
                gap = abs(value - said)
                rounded = abs(value - round(value)) > 1e-6 and gap < (
                    1 if said.is_integer() else 0.051
                )
                converted = any(
                    abs(value * k - said) < 1e-6 or abs(said * k - value) < 1e-6
                    for k in (-1, 12, 60, 100)
                )
                if gap > 1e-6 and not rounded and not converted:
                    if said in known or said < 0 or value < 0:
                        doubts += 1
                    else:
                        fixes[said] = show(value)
                        parts[i] = parts[i].replace(match.group(1), show(value), 1)
            if not re.match(r"\s*(?:Step \d|\d+\. )", parts[i]):
                known.update(numbers(parts[i]))
        lines.append("=".join(parts))
    return "\n".join(lines), doubts


def final_answer(text, given):
    boxes = re.findall(r"\\boxed\{([^{}]*)\}", text)
    lines = [line for line in text.splitlines() if re.search(r"\d", line)]
    if not lines:
        return None
    tail = (boxes[-1] if boxes else lines[-1]).split("=")[-1]
    found = [float(n) for n in re.findall(SIGNED, tail)]
    if not found:
        found = [float(n) for n in re.findall(SIGNED, text)][-1:]
    # A closing sentence often repeats a given quantity after the answer.
    fresh = [n for n in found if n not in given]
    results = [float(n) for n in re.findall(rf"=\s*(-?{NUM})", text)]
    if results and results[-1] in found:
        return results[-1]
    return (fresh or found)[-1]


def assess(reply, problem):
    given = set(numbers(plain(problem)))
    text, doubts = repair(plain(reply.text), given)
    value = final_answer(text, given)
    if value is None:
        return None
    weight = 0.6 if doubts else 1.0
    if reply.finish_reason == "length":
        weight *= 0.1
    if value < 0:
        weight *= 0.2
    if not value.is_integer():
        weight *= 0.3
    if value == 0 or value in given:
        weight *= 0.75
    used = set(numbers(" ".join(line for line in text.splitlines() if "=" in line)))
    used = {round(n, 4) for u in used for n in (u, u * 100, abs(1 - u) * 100)}
    if any(round(n, 4) not in used for n in given if n > 2):
        weight *= 0.7
    return value, weight, text


class Harness:
    def solve(self, input, ctx):
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"Q: {input}\nSolve step by step, concisely.",
        ]
        left, overhead, shortest = BUDGET, 50, 450
        votes, texts, fallback = {}, {}, ""
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = min(450, left - size - overhead)
            if room < (max(70, 0.6 * shortest) if i else 1):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=room)
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size) + 4
            shortest = min(shortest, reply.completion_tokens)
            fallback = fallback or reply.text
            try:
                result = assess(reply, input)
            except Exception:
                result = None
            if result is None:
                continue
            value, weight, text = result
            votes[value] = votes.get(value, 0) + weight * (1 - 0.03 * i)
            texts.setdefault(value, text)
            if votes[value] > 1.1:
                break
            # Only two more attempts that agree could outvote a clean first one.
            if i == 0 and weight == 1 and left < 2 * (size + overhead - 12 + 0.7 * shortest):
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        body = texts[best].replace("\\boxed", "")
        return f"{body}\n\nThe answer is \\boxed{{{show(best)}}}"