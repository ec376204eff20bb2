"""Vote over up to three attempts, favouring those that finish the whole problem.

In the traces, the bare question gave the weakest replies (a dropped last step,
an invented quantity), and a third reply ran out of tokens. So the bare question
goes last, and later calls replace the default system message with a shorter one.
Wrong replies skipped quantities or stopped early, so an answer loses weight if
given numbers never enter a calculation, or if another attempt reached it only
as an intermediate step. Arithmetic repair now also reads equations with units
or notes in brackets, which the model often writes. These changes are untested.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 888
SYSTEM = "You are a math expert."
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")
UNIT = r"(?!(?:of|and|or|is|are|to|times|plus|minus|percent|dozen)\b)[a-z]{2,}"
WORDS = {
    "twice": 2, "three": 3, "thrice": 3, "triple": 3, "four": 4, "five": 5,
    "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10, "eleven": 11,
    "twelve": 12, "fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40,
    "fifty": 50,
}


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"(?<=\d) x (?=\d)", " * ", text)
    return re.sub(r"\\div|÷", "/", text)


def without_units(text):
    text = re.sub(r"(?<=\d) \([^()=+*\n]*[a-zA-Z]{3}[^()=+*\n]*\)", "", text)
    text = re.sub(r"\b(day|week|month|year|step) \d+", r"\1", text, flags=re.I)
    return re.sub(rf"(?<=\d)(?:[ /]{UNIT}){{1,4}}(?= +[-+*/=] )", "", text)


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def calculate(expression):
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression) or "**" in expression:
        return None
    try:
        return round(float(eval(expression, {"__builtins__": {}})), 6)
    except Exception:
        return None


def plausible(answer):
    return answer >= 0 and float(answer).is_integer()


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
    # A closing sentence often ends on a number that only restates the question.
    last = text.strip().splitlines()[-1]
    if "=" not in last:
        closing = numbers(last)
        fresh = [n for n in closing if n not in given]
        if len(closing) > 1 and len(fresh) == 1 and closing[-1] in given:
            return fresh[0]
        tail = re.search(
            rf"\b(?:in|after|over|for|during) (?:the |all )?{NUM} [a-z ]+\.?$", last
        )
        if tail:
            earlier = numbers(last[: tail.start()])
            if earlier:
                return earlier[-1]
    return float(found[-1])


def repair(text, answer, given, near_only=False):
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
        if near_only and abs(literal - claimed) > 0.25 * abs(claimed):
            continue  # may be a conversion between the units that were removed
        if literal != int(literal) and abs(literal - claimed) < 1 and actual == literal:
            continue  # deliberate rounding
        if abs(actual - claimed) > 1e-4:
            fixes[claimed] = actual
        else:
            fixes.pop(claimed, None)
    fixed = fixes.get(answer, answer)
    return fixed if plausible(fixed) else answer


def appears(n, pool):
    forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
    return any(round(form, 6) in pool for form in forms)


def assess(reply, given, spelled):
    text = plain(reply.text)
    stated = final_answer(text, given)
    if stated is None:
        return None
    answer = repair(text, stated, given)
    if answer == stated:
        answer = repair(without_units(text), stated, given, near_only=True)

    finished = reply.finish_reason != "length"
    weight = 1.0 if finished else 0.1
    if not plausible(answer):
        weight *= 0.25
    if answer == 0:
        weight *= 0.45
    elif answer in given:
        weight *= 0.7

    body = re.sub(r"(?im)step \d+|^ *\d+\. ", "", text)
    mentioned = set(numbers(body))
    sentences = re.split(r"\n|(?<=[.!?]) +", body)
    worked = set(numbers(" ".join(s for s in sentences if re.search(r"[=+*/]| - ", s))))
    for n in given:
        if not appears(n, mentioned):
            weight *= 0.7
        elif not appears(n, worked):
            weight *= 0.82
    for n in spelled - given:
        if not appears(n, worked):
            weight *= 0.85

    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75

    results = re.findall(rf"= *({NUM})(?!\d|\.\d| *[-+*/])", body)
    return {
        "answer": answer,
        "weight": weight,
        "sound": finished and plausible(answer) and answer != 0,
        "steps": {float(n) for n in results} - {stated, answer},
        "text": reply.text,
    }


def tally(attempts):
    votes = {}
    for attempt in attempts:
        answer, weight = attempt["answer"], attempt["weight"]
        if any(other["sound"] and answer in other["steps"] for other in attempts):
            weight *= 0.75  # probably stopped a step early
        votes[answer] = votes.get(answer, 0) + weight
    return votes


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            f"{ctx.task.instruction}\n\nProblem: {input}",
            input,
        ]
        given = set(numbers(plain(input)))
        spelled = {
            float(WORDS[word])
            for word in re.findall(r"[a-z-]+", input.lower())
            if word in WORDS
        }
        spent, overhead, fallback, attempts = 0, 40, "", []
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if spent and room < 100:
                continue
            request = prompt
            if spent:
                request = [
                    {"role": "system", "content": SYSTEM},
                    {"role": "user", "content": prompt},
                ]
            try:
                reply = ctx.llm(request, max_tokens=max(1, min(room, 440)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            try:
                attempt = assess(reply, given, spelled)
            except Exception:
                attempt = None
            if attempt is None:
                continue
            attempts.append(attempt)
            if sum(a["sound"] and a["answer"] == attempt["answer"] for a in attempts) > 1:
                break
        if not attempts:
            return fallback
        votes = tally(attempts)
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        chosen = max((a for a in attempts if a["answer"] == best), key=lambda a: a["weight"])
        shown = int(best) if float(best).is_integer() else best
        solution = chosen["text"].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."