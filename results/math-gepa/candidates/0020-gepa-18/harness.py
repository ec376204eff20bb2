"""Vote over up to three short zero-shot solutions, weighted by checks that cost no tokens.

In the traces the model reasons well without examples, but can drop a given quantity, and it
ignores the request for a box and ends on a sentence with several numbers. An attempt takes
about 200-300 tokens, so two or three fit. So: vary a short prompt, repair clear arithmetic
slips, discount solutions that skip givens, are cut off or end on an implausible value, stop
once two sound attempts agree, and box the winning answer in code.
"""

import re
from fractions import Fraction

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"\d+(?:\.\d+)?"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
TERM = rf"{NUM}(?: [A-Za-z]{{2,}}(?:/[a-z]+)?)?"
EQUATION = re.compile(
    rf"(?:^|[=:]|\bis) *({TERM}(?: *[-+*/] *{TERM})+) *= *({NUM})"
    r"(?![\w%]|[.:]\d| *[-+*/^(\d\\])",
    re.M,
)


def clean(text):
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\$?\d)", " * ", text)
    text = re.sub(r"\\div|÷", " / ", text)
    text = re.sub(r"\\[$()\[\],!]|\$|\*\*", "", text)
    text = re.sub(r"(?<![\w.])\.(?=\d)", "0.", text)
    return re.sub(r"[ \t]+", " ", text)


def numbers(text, pattern=NUM):
    return [round(float(n), 6) for n in re.findall(pattern, text)]


def show(value):
    return f"{float(value):.6f}".rstrip("0").rstrip(".")


def calculate(expression):
    parts = re.findall(rf"{NUM}|[-+*/]", re.sub(r"[A-Za-z]+(?:/[a-z]+)?", "", expression))
    terms = [Fraction(parts[0])]
    for op, number in zip(parts[1::2], parts[2::2]):
        value = Fraction(number)
        if op == "*":
            terms[-1] *= value
        elif op == "/":
            terms[-1] /= value
        else:
            terms.append(value if op == "+" else -value)
    return float(sum(terms))


def repair(text, given):
    """Correct near-miss arithmetic, and carry each correction through the later steps."""
    position, corrected = 0, set()
    for _ in range(30):
        match = EQUATION.search(text, position)
        if not match:
            break
        position = match.start(2)
        try:
            right = calculate(match[1])
        except (ArithmeticError, ValueError):
            continue
        said = round(float(match[2]), 6)
        gap = abs(right - said)
        rounded = not right.is_integer() and gap < 10 ** -len(match[2].partition(".")[2])
        if gap < 1e-6 or rounded or right < 0:
            continue
        # A large gap is more often a change of units than a slip.
        if gap > 0.25 * right and not corrected.intersection(numbers(match[1])):
            continue
        if said in given or said in numbers(text[:position]):
            continue
        text = text[:position] + re.sub(
            NUM,
            lambda m: show(right) if abs(float(m[0]) - said) < 1e-6 else m[0],
            text[position:],
        )
        corrected.add(round(right, 6))
    return text


def final_value(text, given):
    if "\\boxed{" in text:
        box = re.match(r"([^{}]*)\}", text.rsplit("\\boxed{", 1)[1])
        found = numbers(box[1], SIGNED) if box else []
        return found[0] if len(found) == 1 else None
    lines = [line for line in text.splitlines() if re.search(r"\d", line)]
    if not lines:
        return None
    last = lines[-1].rsplit("=", 1)[-1]
    if re.search(r"frac|\d[/:]\d", last):
        return None
    found = numbers(last, SIGNED)
    if not found:
        return None
    results = numbers(text, rf"= *({SIGNED})")
    if results and results[-1] in found:
        return results[-1]
    return ([n for n in found if n not in given] or found)[0]


def skipped(problem, text):
    """How many of the problem's numbers the working never uses."""
    text = re.sub(r"(?im)step \d+|^ ?\d+[.)] ", "", text)
    working = [line for line in text.splitlines() if "=" in line]
    used = set(numbers("\n".join(working) or text))
    missing = 0
    for n in set(numbers(problem)) - {1}:
        forms = [n, n / 100, 1 + n / 100, 1 - n / 100]
        missing += not any(round(f, 6) in used for f in forms)
    return missing


def assess(problem, reply):
    given = set(numbers(problem))
    text = repair(clean(reply.text), given)
    value = final_value(text, given)
    weight = 0.6 ** min(skipped(problem, text), 3)
    if reply.finish_reason == "length":
        weight *= 0.05
    if value is None:
        return None, weight * 0.25, reply.text
    if value <= 0:
        weight *= 0.2
    elif not value.is_integer():
        weight *= 0.3
    elif value in given:
        weight *= 0.75
    return value, weight, f"{text}\n\n\\boxed{{{show(value)}}}"


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"Solve step by step, concisely.\n\n{input}",
        ]
        problem = clean(input)
        left, overhead = BUDGET, 45
        attempts, votes = [], {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = min(420, left - size - overhead)
            if attempts and room < 80:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 1))
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size) + 2
            value, weight, text = assess(problem, reply)
            weight *= 1 - 0.03 * i
            key = f"unread {i}" if value is None else value
            attempts.append((key, weight, text))
            votes[key] = votes.get(key, 0) + weight
            if votes[key] > 1.1:  # no single further attempt could overturn this
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), tokens=BUDGET - left)
        return max(attempts, key=lambda a: (votes[a[0]], a[1]))[2]