"""Vote over up to three attempts, judging each by its chain of calculations.

In the failure seen, both attempts reached the right value and then ran on: one
repeated an intermediate it had already used, and one cancelled down to zero. So
stale answers are discounted, and zero backs off to the last useful result. The
model often writes units inside equations, which hid them from the arithmetic
check; these and chained equations are now read. The third attempt uses a short
system message to leave more room for its reply, and can still break a tie when
cut off. None of the checks costs tokens.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(?=(-?{NUM}))")
UNIT = re.compile(r"(?<=\d)(?:(?: +|/)[A-Za-z]{2,}){1,3}(?= *[-+*/=] *[\d(])")
NOT_UNIT = re.compile(
    r"\b(?:dozens?|percent|hundred|thousand|million|times|plus|minus|half|twice"
    r"|of|and|or|is|are|was|by|to|than|cents?|squared)\b"
)
CONVERTIBLE = [
    ("hour", "minute"),
    ("minute", "second"),
    ("week", "day"),
    ("year", "month"),
    ("feet", "inch"),
    ("pound", "ounce"),
]


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    return re.sub(r"\\div|÷", "/", text)


def without_units(text):
    lines = []
    for line in text.splitlines():
        line = re.sub(r"(?<=\d) x (?=\d)", " * ", line)
        line = re.sub(
            rf"({NUM})\\?% *(?:of|\*) *(?=\d)",
            lambda m: f"{float(m.group(1)) / 100:g} * ",
            line,
        )
        mixed = any(a in line and b in line for a, b in CONVERTIBLE)
        if not mixed or re.search(r"[a-z]/[a-z]", line):
            line = UNIT.sub(lambda m: m.group() if NOT_UNIT.search(m.group()) else "", line)
        lines.append(line)
    return "\n".join(lines)


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def plausible(answer):
    return answer >= 0 and float(answer).is_integer()


def calculate(expression):
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression) or "**" in expression:
        return None
    try:
        return round(float(eval(expression, {"__builtins__": {}})), 6)
    except Exception:
        return None


def final_answer(text):
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1].strip()
        value = calculate(box)
        if value is not None:
            return value
        found = re.findall(rf"-?{NUM}", box)
        if found:
            return float(found[0])
    stated = re.findall(rf"answer is[:\s]*(-?{NUM}) *\.?\s*$", text, re.I)
    found = stated or re.findall(rf"(?<![\d.])-?{NUM}", text)
    if not found:
        return None
    # In "8 boxes in 3 days", the closing number only restates the question.
    last = text.strip().splitlines()[-1]
    tail = re.search(rf"\b(?:in|after|over|for|during) (?:the |all )?{NUM} [a-z ]+\.?$", last)
    if tail and not stated and "=" not in last:
        earlier = numbers(last[: tail.start()])
        if earlier:
            return earlier[-1]
    return float(found[-1])


def equations(text):
    """The unambiguous numeric equations, as (expression, claimed result)."""
    steps = []
    for match in EQUATION.finditer(text):
        before = text[: match.start()].rsplit("\n", 1)[-1].strip()
        if before != "-" and re.search(r"(?:[-+*/^%)}{_\d]|\d:|\bof|\b[a-z])$", before):
            continue
        if re.match(r" *[-+*^(%\d]| */ *[\d(]|[a-zA-Z]|:\d| *\\%| +x\b", text[match.end(2):]):
            continue
        steps.append((match.group(1), float(match.group(2))))
    return steps


def repair(steps, answer, given):
    """Recompute the equations, carrying corrections forward."""
    fixes = {}

    def corrected(match):
        n = float(match.group())
        return f"({fixes[n]})" if n in fixes and n not in given else match.group()

    for expression, claimed in steps:
        if expression.count("/") > 1:
            continue
        literal = calculate(expression)
        actual = calculate(re.sub(NUM, corrected, expression))
        if literal is None or actual is None:
            continue
        if literal != int(literal) and abs(literal - claimed) < 1 and actual == literal:
            continue  # deliberate rounding
        if abs(actual - claimed) > 1e-4:
            fixes[claimed] = actual
        else:
            fixes.pop(claimed, None)
    fixed = fixes.get(answer, answer)
    return fixed if plausible(fixed) else answer


def assess(reply, given, votes):
    text = plain(reply.text)
    answer = final_answer(text)
    if answer is None:
        return None
    steps = equations(without_units(text))
    results = [result for _, result in steps]
    last_claims = re.findall(rf"= *(-?{NUM})", text)
    weight = 1.0

    if reply.finish_reason == "length":
        if results and results[-1] in votes:
            answer, weight = results[-1], 0.25
        else:
            weight = 0.1
    elif answer == 0:
        useful = [r for r in results if r > 0 and plausible(r)]
        if useful:
            answer = useful[-1]
        weight = 0.4
    elif (
        answer in results
        and last_claims
        and answer not in (results[-1], float(last_claims[-1]))
        and not re.search(r"check|verif|confirm", text, re.I)
        and any(answer in numbers(e) for e, _ in steps[results.index(answer) + 1:])
    ):
        weight = 0.55  # an intermediate that later steps had already used

    fixed = repair(equations(text), answer, given)
    if fixed == answer:
        # Dropping units can misread an equation, so trust only modest corrections.
        loose = repair(steps, answer, given)
        if 0.5 * answer < loose < 2 * answer:
            fixed = loose
    answer = fixed

    if not plausible(answer):
        weight *= 0.25
    if answer == 0 or answer in given:
        weight *= 0.7
    used = set(numbers(text))
    for n in given:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if not any(round(form, 6) in used for form in forms):
            weight *= 0.75
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return answer, weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        attempts = [
            ("", f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}."),
            ("", input),
            ("Solve step by step, concisely.", input),
        ]
        given = set(numbers(plain(input)))
        spent, overhead, fallback = 0, 40, ""
        votes, texts = {}, {}
        for system, user in attempts:
            if system:
                prompt = [
                    {"role": "system", "content": system},
                    {"role": "user", "content": user},
                ]
                size = ctx.count_tokens(f"{system}\n{user}")
                overhead = min(overhead + 6, 18)
            else:
                prompt, size = user, ctx.count_tokens(user)
            room = BUDGET - spent - size - overhead
            if spent and room < 90:
                continue
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            try:
                result = assess(reply, given, votes)
            except Exception:
                result = None
            if result is None:
                continue
            answer, weight = result
            agreed = answer in votes
            votes[answer] = votes.get(answer, 0) + weight
            texts.setdefault(answer, reply.text)
            if agreed and answer > 0 and plausible(answer) and reply.finish_reason != "length":
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        shown = int(best) if float(best).is_integer() else best
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."