"""Lead with the more thorough prompt, and weigh votes by how quantities flow.

In the traces, the instruction-first prompt was right whenever it ran, but it ran
last and could be crowded out. The bare prompt gave up or copied the first reply.
So the instruction-first prompt now leads, and the last attempt has a short system
message, which should cost less than the default and vary the reply.

Wrong solutions computed results that they never used, or mentioned given numbers
without calculating with them. Both now lower a vote, as does giving up, at no
token cost. Agreement ends the search only when the agreeing work looks sound.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")
OPERATOR = re.compile(r"[+*/]| - |\d-\d| x ")
GAVE_UP = re.compile(
    r"(?:cannot|can't|unable to|impossible to) (?:be )?(?:calculat|determin|solv|answer)"
    r"|not enough information|if you (?:can )?provide|not possible",
    re.I,
)


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"(?m)^[ #]*(?:Step \d+[:.]?|\d{1,2}[.)]) +", "", text)
    return re.sub(r"\\div|÷", "/", text)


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


def final_answer(text, given):
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1].strip()
        value = calculate(box)
        if value is not None:
            return value
        found = re.findall(rf"-?{NUM}", box)
        if found:
            return float(found[0])
    stated = re.findall(rf"answer is[:\s]*(-?{NUM}) *\.?\s*$", text, re.I)
    if stated:
        return float(stated[-1])
    found = re.findall(rf"(?<![\d.])-?{NUM}", text)
    if not found:
        return None
    answer = float(found[-1])
    # A closing sentence often ends by restating a number from the question.
    last = text.strip().splitlines()[-1]
    if "=" not in last:
        closing = numbers(last)
        results = re.findall(rf"=[ (]*({NUM})", text)
        if results and float(results[-1]) in closing and answer in given:
            return float(results[-1])
        tail = re.search(
            rf"\b(?:in|after|over|for|during) (?:the |all )?{NUM} [a-z ]+\.?$", last
        )
        if tail and not (results and float(results[-1]) == answer):
            earlier = numbers(last[: tail.start()])
            if earlier:
                return earlier[-1]
    return answer


def repair(text, answer, given):
    """Recompute unambiguous numeric equations, carrying corrections forward."""
    fixes = {}

    def corrected(match):
        n = float(match.group())
        return f"({fixes[n]})" if n in fixes and n not in given else match.group()

    for match in EQUATION.finditer(text):
        before = text[: match.start()].rsplit("\n", 1)[-1].strip()
        if before != "-" and re.search(r"(?:[-+*/^%)}{_\d]|\d:|\bof|\b[a-z])$", before):
            continue
        if re.match(r" *[-+*/^(%\d]|[a-zA-Z]|:\d| *\\%| +x\b", text[match.end():]):
            continue
        expression, claimed = match.group(1), float(match.group(2))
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


def dead_ends(text, answer):
    """Count computed results that no later calculation uses."""
    lines = text.splitlines()
    unused = set()
    for i, line in enumerate(lines):
        if "=" not in line:
            continue
        left, right = line.rsplit("=", 1)
        result = numbers(right)
        if len(result) != 1 or OPERATOR.search(right) or not OPERATOR.search(left):
            continue
        later = {
            n
            for rest in lines[i + 1:]
            if OPERATOR.search(rest) or rest.count("=") > 1
            for n in numbers(rest)
        }
        if result[0] != answer and not appears(result[0], later | {answer}):
            unused.add(result[0])
    return len(unused)


def appears(n, pool):
    forms = (n, n / 100, 1 + n / 100, 1 - n / 100, 100 - n if n > 9 else n)
    return any(round(form, 6) in pool for form in forms) or (
        0 < n < 1 and round(n * 100, 6) in pool
    )


def assess(reply, given):
    text = plain(reply.text)
    stated = final_answer(text, given)
    if stated is None:
        return None
    answer = repair(text, stated, given)
    weight = 1.0
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.03
    if not plausible(answer):
        weight *= 0.08
    if GAVE_UP.search(text):
        weight *= 0.25
    if answer == 0:
        weight *= 0.35
    elif answer in given:
        weight *= 0.6
    mentioned = set(numbers(text))
    operands = {
        n for line in text.splitlines() if OPERATOR.search(line) for n in numbers(line)
    }
    for n in given:
        if not appears(n, operands):
            weight *= 0.75 if appears(n, mentioned) else 0.65
    weight *= 0.65 ** min(2, dead_ends(text, stated))
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return answer, weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        attempts = [
            ("", f"{ctx.task.instruction}\n\nProblem: {input}", 1.05),
            (
                "",
                f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
                1.0,
            ),
            ("Solve step by step.", input, 0.95),
        ]
        given = set(numbers(plain(input)))
        spent, overhead, fallback = 0, 40, ""
        votes, texts = {}, {}
        for system, user, trust in attempts:
            size = ctx.count_tokens(f"{system}\n{user}" if system else user)
            room = BUDGET - spent - size - overhead
            if spent and room < 110:
                continue
            prompt = user
            if system:
                prompt = [
                    {"role": "system", "content": system},
                    {"role": "user", "content": user},
                ]
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            try:
                result = assess(reply, given)
            except Exception:
                result = None
            if result is None:
                continue
            answer, weight = result
            agreed = answer in votes
            votes[answer] = votes.get(answer, 0) + weight * trust
            texts.setdefault(answer, reply.text)
            if agreed and votes[answer] >= 0.65:
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        shown = best
        if float(best).is_integer():
            shown = int(best)
        elif best > 1 and "how many" in input.lower():
            shown = int(best + 0.5)  # counts are whole
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."