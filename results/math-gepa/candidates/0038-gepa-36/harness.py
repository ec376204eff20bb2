"""Vote over up to three attempts, trusting agreement only if no step was dropped.

In the failure seen, two attempts agreed on a wrong answer: one computed a value
and never used it, and the other ignored a relation given in words. Both flaws can
be detected in code, so they now lower a vote and prevent an early stop. The third
prompt is shorter and sets out one fact per line, and is skipped when its reply is
unlikely to fit. The model often writes units inside equations, which hid them from
the arithmetic check, so those are now read too. A closing number that only
restates the question is not taken as the answer.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 892
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")
UNIT = r"(?:[ /]+[A-Za-z]{2,}){0,4}"
WITH_UNITS = re.compile(rf"({NUM}{UNIT}(?: *[-+*/] *{NUM}{UNIT})+) *= *({NUM})")
RESULT = re.compile(rf"= *({NUM})(?!\d|\.\d|[a-zA-Z])")
# A relation in the problem, and any sign that a solution took account of it.
RELATIONS = [
    (r"\btwice\b|\bdoubl", r"twice|doubl|half|two times|(?<![\d.])2(?!\d)"),
    (r"\bthrice\b|\btripl", r"thrice|tripl|three|third|(?<![\d.])3(?!\d)"),
    (r"\bhalf\b", r"half|halv|\.5|50|30|(?<![\d.])[26](?!\d)"),
    (r"\bdozen", r"dozen|12|(?<![\d.])6(?!\d)"),
]
WORDS = "three four five six seven eight nine ten eleven twelve".split()


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"(?<=\w) x (?=\d)", " * ", text)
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


def drop_units(text):
    """Bare an equation only if it nearly holds, so conversions are left alone."""

    def bare(match):
        expression = re.sub(r"[ /]+[A-Za-z]{2,}", "", match.group(1))
        value, claimed = calculate(expression), float(match.group(2))
        if value is None or abs(value - claimed) > 0.2 * abs(claimed):
            return match.group()
        return f"{expression} = {match.group(2)}"

    return WITH_UNITS.sub(bare, text)


def results(text):
    """The value and end position of each finished calculation."""
    found = []
    for match in RESULT.finditer(text):
        left = re.split(r"[=\n]", text[: match.start()])[-1]
        if not re.search(r"[-+*/] *\(*\d", left):
            continue
        if re.match(rf"{UNIT} *(?:[-+*/^] *[(\d]|\()|%", text[match.end():]):
            continue
        found.append((float(match.group(1)), match.end()))
    return found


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
    # In "8 boxes in 3 days", the closing number only restates the question.
    last = re.split(r"\n|(?<=[.!?]) +(?=[A-Z])", text.strip())[-1]
    steps = results(text)
    if steps and answer in given and steps[-1][0] in numbers(last):
        return steps[-1][0]
    tail = re.search(rf"\b(?:in|after|over|for|during) (?:the |all )?{NUM} [a-z ]+\.?$", last)
    if tail and "=" not in last and not (steps and steps[-1][0] == answer):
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
        after = text[match.end():]
        if re.match(r" *[-+*/^(%\d]|[a-zA-Z]|:\d| *\\%| +x\b", after):
            continue
        if re.match(rf"{UNIT} *[-+*/] *\d", after):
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


def completeness(text, answer, problem, given):
    """1 if every given fact and computed value is used, and less otherwise."""
    factor = 1.0
    body = re.sub(r"(?im)^ *\d+\. |\bstep \d+", " ", text).lower()
    used = set(numbers(body))
    for n in given:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if not any(round(form, 6) in used for form in forms):
            factor *= 0.65
    for relation, sign in RELATIONS:
        if re.search(relation, problem) and not re.search(sign, body):
            factor *= 0.5
    for n, word in enumerate(WORDS, 3):
        if re.search(rf"\b{word}\b", problem) and word not in body and n not in used:
            factor *= 0.85
    for value, end in results(text):
        later = set(numbers(text[end:]))
        forms = (value, value * 100, value / 100)
        if value in (0, 1, answer) or value in given:
            continue
        if not any(round(form, 6) in later for form in forms):
            factor *= 0.5
            break
    return factor


def assess(reply, problem, given):
    text = drop_units(plain(reply.text))
    stated = final_answer(text, given)
    if stated is None:
        return None
    answer = repair(text, stated, given)
    weight = completeness(text, stated, problem, given)
    finished = reply.finish_reason != "length" or bool(re.search(r"\\boxed\{[^{}]+\}", text))
    sound = finished and plausible(answer) and weight > 0.7
    if not finished:
        weight *= 0.05
    if not plausible(answer):
        weight *= 0.08
    if answer == 0:
        weight *= 0.4
    elif answer in given:
        weight *= 0.7
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return answer, weight, sound


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        facts = re.sub(r"(?<=[a-z\d]{3}[.!?]) +(?=[A-Z])", "\n", input.strip())
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            input,
            f"Q: {facts}\nA: Let's think step by step.",
        ]
        problem = plain(input).lower()
        given = set(numbers(problem))
        spent, overhead, fallback = 0, 40, ""
        votes, texts, trusted, lengths = {}, {}, set(), []
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if lengths and room < max(80, 0.55 * min(lengths)):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            lengths.append(min(reply.completion_tokens, 240))
            fallback = fallback or reply.text
            try:
                result = assess(reply, problem, given)
            except Exception:
                result = None
            if result is None:
                continue
            answer, weight, sound = result
            agreed = answer in votes
            votes[answer] = votes.get(answer, 0) + weight
            texts.setdefault(answer, reply.text)
            if sound:
                trusted.add(answer)
            if agreed and answer in trusted:
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), trusted=str(trusted), spent=spent)
        shown = int(best) if float(best).is_integer() else best
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."