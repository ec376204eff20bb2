"""Vote over up to three attempts, checking which quantities the working uses.

In the failure seen, every attempt dropped a quantity: it was never used, or was
computed and then abandoned. So count a given number as used only if it enters a
calculation, penalise abandoned results, and have the tie-breaking prompt name
what the best attempt left out. The model often writes units inside equations,
which hid them from the arithmetic repair; these are now checked cautiously too.
Stop once two plausible answers agree, and keep the total under the token limit.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")
UNITS = re.compile(
    r"(?<=\d)[ /]+[A-Za-z]{2,}(?:[ /][A-Za-z]{2,}){0,2} *(?=[-+*/] *[\d(]|=)"
)


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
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


def repair(original, answer, given):
    """Recompute unambiguous numeric equations, carrying corrections forward."""
    text = UNITS.sub(" ", original)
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
        if match.group() not in original and abs(literal - claimed) > 0.2 * abs(literal):
            continue  # with units, a large gap may be a conversion
        if literal != int(literal) and abs(literal - claimed) < 1 and actual == literal:
            continue  # deliberate rounding
        if abs(actual - claimed) > 1e-4:
            fixes[claimed] = actual
        else:
            fixes.pop(claimed, None)
    fixed = fixes.get(answer, answer)
    return fixed if plausible(fixed) else answer


def working(text):
    """The lines that calculate something, without their list markers."""
    lines = []
    for line in text.splitlines():
        line = re.sub(r"^[\s#]*(?:Step \d+[:.]|\d+[.)] |[-*] )", "", line)
        if re.search(r"[+*/]| - |\d-\d|\d x \d|\d[a-z(].*=|%.*=", line):
            lines.append(line)
    return lines


def unused(given, text):
    used = set(numbers(text))
    return {
        n for n in given
        if n != 1 and not any(
            round(form, 6) in used for form in (n, n / 100, 1 + n / 100, 1 - n / 100)
        )
    }


def abandoned(lines, answer):
    """How many intermediate results no later calculation picks up."""
    dropped = set()
    for i, line in enumerate(lines):
        if "=" not in line:
            continue
        left, right = line.rsplit("=", 1)
        result = numbers(right)
        if len(result) != 1 or len(numbers(left)) < 2 or result[0] == answer:
            continue
        dropped |= unused(result, "\n".join(lines[i + 1:]))
    return len(dropped)


def assess(reply, given):
    text = plain(reply.text)
    stated = final_answer(text)
    if stated is None:
        return None
    answer = repair(text, stated, given)
    lines = working(text)
    missing = unused(given, "\n".join(lines) or text)
    weight = 0.8 ** len(missing) * 0.88 ** len(unused(given, text))
    weight *= 0.8 ** min(2, abandoned(lines, stated))
    if reply.finish_reason == "length":
        weight *= 0.05
    if not plausible(answer):
        weight *= 0.2
    if answer == 0 or answer in given:
        weight *= 0.7
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return answer, weight, missing


def reminder(problem, missing):
    """Name up to two omitted quantities, in the problem's own words."""
    phrases = {}
    pattern = rf"\$?(\d+(?:,\d{{3}})*(?:[./:]\d+)?)%?(?: [A-Za-z]{{4,}})?"
    for match in re.finditer(pattern, problem):
        if missing & set(numbers(match.group(1).replace(",", ""))):
            phrases.setdefault(match.group(1), match.group())
    if not phrases:
        return ""
    return "\nRemember to account for the " + " and the ".join(list(phrases.values())[:2]) + "."


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            input,
            f"{ctx.task.instruction}\n\nProblem: {input}",
        ]
        given = set(numbers(plain(input)))
        spent, overhead, fallback = 0, 40, ""
        votes, texts, omitted = {}, {}, {}
        for turn, prompt in enumerate(prompts):
            if turn == 2 and votes:
                prompt += reminder(input, omitted[max(votes, key=votes.get)])
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if spent and room < 110:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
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
            answer, weight, missing = result
            agreed = answer in votes and plausible(answer) and reply.finish_reason != "length"
            votes[answer] = votes.get(answer, 0) + weight
            texts.setdefault(answer, reply.text)
            omitted[answer] = omitted.get(answer, missing) & missing
            if agreed:
                votes[answer] *= 1.3  # agreement is surer than any one check
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), omitted=str(omitted), spent=spent)
        shown = int(best) if float(best).is_integer() else best
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."